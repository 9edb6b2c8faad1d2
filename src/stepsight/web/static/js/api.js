// Asking the server. A refusal becomes an Error with its cause and its status.

const UNREACHABLE = "The server does not answer. Is stepsight serve still running?";

export function url(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const videoPath = (name, part = "") => `/videos/${encodeURIComponent(name)}${part}`;
export const videoLink = (name, at) => url(`#/video/${encodeURIComponent(name)}`, { at });
export const frameUrl = (name, at, size) =>
  url(`/api${videoPath(name, "/frame")}`, { at: at.toFixed(1), size });

export async function ask(method, path, body) {
  const json = body && !(body instanceof Blob);
  const response = await fetch(`/api${path}`, {
    method,
    body: json ? JSON.stringify(body) : body,
    headers: json ? { "Content-Type": "application/json" } : {},
  }).catch(() => Promise.reject(new Error(UNREACHABLE)));
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw refusal(response.status, answer);
}

export const get = (path, query) => ask("GET", url(path, query));

/** Unlike fetch, XMLHttpRequest tells how much has been sent. */
export function upload(file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `/api/uploads/${encodeURIComponent(file.name)}`);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onabort = () => reject(new Error("The upload was cancelled."));
    request.onload = () =>
      request.status < 300
        ? resolve(request.response)
        : reject(refusal(request.status, request.response));
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

/** Runs `work`, and shows its outcome only if no later call has begun meanwhile. */
export function latestOnly() {
  let latest = 0;
  return async (work, show, fail) => {
    const own = ++latest;
    try {
      const answer = await work();
      if (own === latest) show(answer);
    } catch (error) {
      if (own === latest) fail(error);
    }
  };
}

function refusal(status, answer) {
  const cause = answer?.detail ?? `the server failed with status ${status}`;
  return Object.assign(new Error(cause), { status });
}
