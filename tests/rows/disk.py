"""Looking at the files of kept rows from outside."""

import json

import pandas as pd


def files_with(text, folder):
    """Parquet is compressed, so it is read as well as searched."""
    return [
        path.name
        for path in folder.rglob("*")
        if path.is_file()
        and (
            text.encode() in path.read_bytes()
            or (path.suffix == ".parquet" and text in pd.read_parquet(path).to_csv())
        )
    ]


def files_of(model, data_dir, kind="predictions"):
    listed = json.loads((data_dir / "rows" / "index.json").read_text())["files"]
    return [data_dir / "rows" / own["name"] for own in listed if (own["model"], own["kind"]) == (model, kind)]
