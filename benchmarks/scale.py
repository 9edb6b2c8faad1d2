"""Long videos and large tables must cost no more than their size explains."""

import av
import numpy as np

from benchmarks.measuring import command, report


def large_inputs(scratch):
    for minutes in (24, 240):
        with av.open(video := scratch / f"{minutes}.mp4", "w") as file:
            stream = file.add_stream("libx264", 1, {"preset": "ultrafast"}, width=320, height=240)
            for second in range(60 * minutes):
                file.mux(
                    stream.encode(
                        av.VideoFrame.from_ndarray(np.full((240, 320, 3), second % 256, np.uint8))
                    )
                )
            file.mux(stream.encode())
        # Every frame is decoded; few are embedded, since the encoder's cost a row is known.
        _, took, peak = command("add", scratch / f"corpus{minutes}", video, "--rate", 0.02)
        report(f"add a rendered video of {minutes} minutes", f"{took:.1f} s, {peak:.2f} GB")

    np.save(scratch / "0.npy", np.ones((1000, 4)))
    for count in (100_000, 1_000_000):
        lines = (
            f"{at // 100},task {at // 100 % 50},step {at % 100},{at % 100}.5,{at % 100 + 1}\n"
            for at in range(count)
        )
        (table := scratch / "steps.csv").write_text("video,task,step,start,end\n" + "".join(lines))
        _, took, peak = command(
            "add", scratch / f"table{count}", scratch / "0.npy", "--steps", table
        )
        report(
            f"add a table of {count:,} rows, {table.stat().st_size / 1e6:.0f} MB",
            f"{took:.1f} s, {peak:.2f} GB",
        )
