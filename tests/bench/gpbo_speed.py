"""Whole `gpbo tell` and `ask` processes on a 250 x 250 table, beside a peer's suggestion from 270
points, which takes place in a process that is already running. `make bench-peers` runs it."""
import statistics
import tempfile

from gp_speed import PEERS, suggest
from studies import Study, run

REPEATS = 11


def main() -> None:
    ours, theirs = [], {peer: [suggest(peer, 20, 0)[0]] for peer in PEERS}
    with tempfile.TemporaryDirectory() as folder:
        study = Study(folder, rows=250, worlds=250, dims=6, trials=20 - REPEATS // 2)
        run(*study.new)
        study.fill()
        asked = run(*study.ask)
        for repeat in range(REPEATS):
            told = run(*study.tell(list(asked.output["params"].values())))
            asked = run(*study.ask)
            ours.append(told.seconds + asked.seconds)
            for peer in PEERS:
                theirs[peer].append(suggest(peer, 270, repeat)[0])

    # Each peer's first time was its warm-up.
    mine = statistics.median(ours)
    best, name = min((statistics.median(times[1:]), peer) for peer, times in theirs.items())
    print(f"gpbo tell and ask near trial 20: {1e3 * mine:.1f} ms ({1e3 * min(ours):.0f}-"
          f"{1e3 * max(ours):.0f}); {name}: {1e3 * best:.0f} ms; {best / mine:.1f}x (target 10x)")


if __name__ == "__main__":
    main()
