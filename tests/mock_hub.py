"""A stand-in for the Hugging Face hub on loopback, which records every request."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = {}, []

    def publish(self, repository, folder, revision="main"):
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        commit = hashlib.sha1(files["model.json"]).hexdigest()
        for name, data in files.items():
            for known_as in (revision, commit):
                self.files[f"/{repository}/resolve/{known_as}/{name}"] = commit, data


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        commit, data = self.server.files.get(self.path, (None, b""))
        self.send_response(200 if commit else 404)
        self.send_header("Content-Length", len(data))
        if commit:
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    do_POST = do_CONNECT = do_HEAD

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
