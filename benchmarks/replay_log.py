"""`scorewatch replay` on a year of predictions in no order, with a segment, two features and late labels."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.evaluate_file import OURS, run
from tests.support.logs import shop_log

LABELS = ["id", "label", "label_timestamp"]
MOST_SECONDS = 60


def main(rows: int = 1_000_000) -> None:
    log = shop_log(rows, 365, broken=(200, 260)).sample(frac=1, random_state=0)
    with TemporaryDirectory() as folder:
        predictions, labels = Path(folder, "log.csv"), Path(folder, "labels.csv")
        log.drop(columns=LABELS[1:]).to_csv(predictions, index=False)
        log[LABELS].to_csv(labels, index=False)
        flags = "--segment shop --feature income --feature age --json"
        found = run(OURS, "replay", predictions, "--labels", labels, *flags.split())
    events = json.loads(found.output)["alarms"]
    if not any(own["alarm"]["segment"] == {"shop": "Market"} for own in events):
        raise SystemExit("the fall in the Market raised no alarm")
    print(f"Judged every {json.loads(found.output)['step_seconds'] / 86_400:g} days")
    for own in events:
        print(f"  {own['time'][:10]}  {own['status']:9}{own['alarm']['kind']}")
    print(f"{rows:,} rows: {found.seconds:.1f} s, {found.cpu_seconds:.1f} s of CPU, {found.megabytes:.0f} MB")
    print(f"  target {MOST_SECONDS} s of CPU: {'met' if found.cpu_seconds < MOST_SECONDS else 'MISSED'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    main(parser.parse_args().rows)
