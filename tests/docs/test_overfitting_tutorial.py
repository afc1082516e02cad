"""The overfitting tutorial on a few replicates, which is enough for its large effects."""

import runpy

import polars as pl
from paths import ROOT

TUTORIAL = runpy.run_path(str(ROOT / "tutorials" / "overfitting.py"))


def test_the_findings_show_in_three_replicates(tmp_path, capsys):
    results = TUTORIAL["main"](["--replicates", "3", str(tmp_path)])
    printed = capsys.readouterr().out
    assert all(title in printed for title in TUTORIAL["TABLES"])
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"\x89PNG"] * 2

    changes = TUTORIAL["change_table"](results)
    spoilt = changes.filter(pl.col("scenario").is_in(["100 noise", "10% spread"]))
    assert len(spoilt) == 6
    assert spoilt["harrell", "uno", "nonparametric", "smoothed"].to_numpy().max() < -0.01
    assert spoilt["semiparametric", "gonen_heller"].to_numpy().min() > 0.01
    assert changes.filter(scenario="one outlier")["semiparametric"].min() > 0.15

    spread = TUTORIAL["spread_table"](results).filter(scenario="right model")
    assert spread["method"][0] == "nonparametric"
    noisy, *others = spread["0.2", "0.4", "0.6", "0.8", "1.0"].to_numpy()
    assert all((noisy > 2 * other).all() for other in others)

    brier = TUTORIAL["brier_table"](results).filter(scenario="100 noise")
    assert brier["sample"].to_list() == ["train", "test"]
    assert brier["two_point"][0] < 0.13 < 0.19 < brier["two_point"][1]

    assert 0 < TUTORIAL["smoother_table"](results)["distance"].max() < 0.02

    graded = TUTORIAL["self_graded_table"](results)
    noise = graded.filter(of="mean", metric="auc", scenario="confident noise").row(0, named=True)
    assert max(noise["uncensored"], noise["ipcw"]) < 0.65 < 0.75 < noise["model"]
