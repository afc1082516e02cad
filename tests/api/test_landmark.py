from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import survacc

VISITS = pl.DataFrame(
    [
        ("b", 2, 7.0, None, 6, 1),
        ("a", 1, None, "y", 4, 0),
        ("c", 3, 1.0, "z", 9, 2),
        ("a", 0, 5.0, "x", 4, 0),
        ("b", 0, None, "x", 6, 1),
        ("d", 0, 2.0, "x", 2, 1),
        ("a", 3, 8.0, None, 4, 0),
    ],
    ["id", "year", "marker", "drug", "time", "event"],
    orient="row",
)
KEYS = {"id": "id", "visit": "year"}


@st.composite
def histories(draw):
    rows, markers = [], st.sampled_from([None, None, 1, 2, 3])
    for id in range(draw(st.integers(0, 5))):
        entry, time = draw(st.integers(0, 2)), draw(st.integers(3, 6))
        for year in draw(st.sets(st.integers(0, 6), min_size=1)):
            rows.append((id, time, id % 2, entry, year, draw(markers), draw(markers)))
    schema = dict.fromkeys(["id", "time", "event", "entry", "year", "x", "y"], int)
    return pl.DataFrame(draw(st.permutations(rows)), schema, orient="row")


def test_by_hand(run):
    stacked = run(VISITS, lambda f: f.survacc.landmark(at=[4, 2], **KEYS))
    assert stacked.schema == {**VISITS.schema, "landmark": pl.Float64}
    assert stacked.rows() == [
        ("b", 2, 7.0, "x", 6, 1, 4),
        ("c", 3, 1.0, "z", 9, 2, 4),
        ("a", 1, 5.0, "y", 4, 0, 2),
        ("b", 2, 7.0, "x", 6, 1, 2),
        ("c", None, None, None, 9, 2, 2),
    ]


@given(histories(), st.lists(st.sampled_from([0, 1, 2.5, 3, 5, 7]), min_size=1, unique=True))
def test_brute_force(df, at):
    expected = []
    for landmark in at:
        for _, visits in df.sort("id", "year").group_by("id", maintain_order=True):
            subject, seen = visits.row(0)[:4], visits.filter(pl.col("year") <= landmark)
            if subject[3] <= landmark < subject[1]:
                known = [seen[name].drop_nulls().last() for name in ("year", "x", "y")]
                expected.append((*subject, *known, landmark))
    assert df.survacc.landmark(at=at, entry="entry", **KEYS).rows() == expected


@given(histories(), st.integers(0, 5))
def test_the_future_changes_nothing(df, at):
    changed = df.with_columns(x=pl.when(pl.col("year") > at).then(99).otherwise("x"))
    assert_frame_equal(*(frame.survacc.landmark(at=at, **KEYS) for frame in (df, changed)))


def test_any_column_type_and_name_is_carried(run):
    marker = pl.col("marker")
    others = {
        "*": pl.when(marker.is_not_null()).then(pl.concat_list(marker, marker)),
        "^a$": pl.when(marker.is_not_null()).then(pl.struct(marker)),
        "plan": pl.col("drug").cast(pl.Enum(["z", "y", "x"])),
        "0": pl.col("drug").cast(pl.Categorical),
        "values": marker.cast(pl.Decimal(5, 1)),
        "pair": pl.when(marker.is_not_null()).then(pl.concat_arr(marker, marker)),
        "date": marker.cast(pl.Int32).cast(pl.Date),
        "nothing": pl.lit(None),
    }
    stacked = run(VISITS.with_columns(**others), lambda f: f.survacc.landmark(at=[0, 2], **KEYS))
    expected = VISITS.survacc.landmark(at=[0, 2], **KEYS).with_columns(**others)
    assert stacked.to_dicts() == expected.to_dicts()
    assert dict(stacked.schema) == dict(expected.schema)


def test_durations_round_off_and_expressions(run):
    expected = VISITS.survacc.landmark(at=[3, 6], **KEYS).select("id", "marker", "event")
    times = pl.col("year", "time")
    days = VISITS.with_columns(times * timedelta(days=1))
    at = [timedelta(days=3), timedelta(days=6)]
    stacked = run(days, lambda f: f.survacc.landmark(at=at, **KEYS))
    assert_frame_equal(stacked[expected.columns], expected)
    assert stacked["landmark"].unique().sort().to_list() == at
    for dtype in (pl.Float32, pl.Float64):
        tenths = VISITS.with_columns((times * 0.1).cast(dtype))
        stacked = run(tenths, lambda f: f.survacc.landmark(at=[0.3, 0.6], **KEYS))
        assert_frame_equal(stacked[expected.columns], expected)
    options = {
        "time": pl.col("time") * 2,
        "visit": pl.col("year") * 2,
        "event": pl.col("event") > 0,
    }
    stacked = run(VISITS, lambda f: f.survacc.landmark(at=4, id="id", **options))
    assert stacked.row(-1) == ("c", None, None, None, 9, 2, 4)


def test_no_rows(run):
    for df, at in [(VISITS.clear(), 1), (VISITS, 50)]:
        assert run(df, lambda f, at=at: f.survacc.landmark(at=at, **KEYS)).shape == (0, 7)


def test_lazy_reads_late_and_only_what_it_needs(tmp_path):
    VISITS.write_parquet(tmp_path / "visits.parquet")
    stacked = pl.scan_parquet(tmp_path / "visits.parquet").survacc.landmark(at=[1, 2], **KEYS)
    query = stacked.filter(pl.col("id") == "b").select("marker")
    assert "PROJECT 5/6 COLUMNS" in query.explain()
    assert query.collect()["marker"].to_list() == [None, 7]
    assert stacked.select(pl.len()).collect().item() == 7
    assert stacked.head(1).collect()["marker"].to_list() == [5]
    broken = VISITS.lazy().with_columns(pl.col("drug").cast(int)).survacc.landmark(at=1, **KEYS)
    assert broken.select("marker").collect().height == 4


def test_the_stack_is_scored_like_each_landmark_alone(run):
    df = survacc.simulate.weibull_cohort(150).select("time", "event", "x1", id=pl.row_index())
    visits = pl.concat([df.with_columns(year=0.0), df.with_columns(-pl.col("x1"), year=0.15)])
    options = {"horizon": 0.3, "risk": "x1"}
    together = run(
        visits,
        lambda f: f.survacc.landmark(at=[0.1, 0.2], **KEYS).survacc.auc(
            landmark="landmark", id="id", **options
        ),
    )
    early, late = df.survacc.auc(landmark=[0.1, 0.2], **options)["estimate"]
    assert together["estimate"].to_list() == pytest.approx([early, 1 - late])


@pytest.mark.parametrize(
    ("df", "options", "message"),
    [
        (VISITS.with_columns(pl.col("time") + pl.col("year")), {}, "'time'.*varies.*in 3 rows"),
        (VISITS.with_columns(event=pl.col("year") == 3), {}, "'event'.*varies.*'a'"),
        (
            pl.concat([VISITS.with_columns(marker=1), VISITS.with_columns(marker=2)]),
            {},
            "'marker'.*different values.*'year'",
        ),
        (VISITS, {"at": [1, 1]}, "twice"),
        (VISITS, {"at": timedelta(days=1)}, "timedelta"),
        (VISITS, {"visit": pl.col("year").cast(pl.Date)}, "'year'.*Subtract the date"),
        (VISITS, {"visit": "marker"}, "'marker'.*null"),
        (VISITS, {"id": "drug"}, "'drug'.*null"),
        (VISITS, {"event": "died"}, "no column 'died'"),
        (VISITS.with_columns(o=pl.Series([object()] * len(VISITS))), {}, "'o' holds Python"),
        (VISITS.with_columns(landmark=1), {}, "already has"),
    ],
)
def test_refusals(run, df, options, message):
    with pytest.raises(survacc.InputError, match=message):
        run(df, lambda f: f.survacc.landmark(**({"at": 1} | KEYS | options)))


def test_rows_at_one_time_are_one_visit(run):
    df = pl.DataFrame(
        {
            "year": [1, 1, 1, 1, 4, 4],
            "weight": [70, None, 70, None, 71, 72],
            "pressure": [None, 120, None, None, None, None],
        }
    ).with_columns(id=1, time=9, event=1)
    # The clash in year 4 lies in the future.
    result = run(df, lambda frame: frame.survacc.landmark(at=2, id="id", visit="year"))
    assert result.select("year", "weight", "pressure").rows() == [(1, 70, 120)]


def test_a_screening_visit_precedes_time_zero(run):
    visits = pl.DataFrame(
        {"id": [1, 1, 1, 2, 2], "year": [-7, 40, -30, -3, 20], "y": [1, 2, 0, 3, 4]}
    ).with_columns(time=90, event=1)
    assert run(visits, lambda f: f.survacc.landmark(at=[0, 30], **KEYS))["y"].to_list() == [
        1,
        3,
        1,
        4,
    ]
    with pytest.raises(survacc.InputError, match="different values"):
        run(visits.with_columns(year=-7.0), lambda f: f.survacc.landmark(at=0, **KEYS))


def test_blank_rows_are_left_out(run):
    def stack(frame):
        return run(frame, lambda f: f.survacc.landmark(at=[0, 2], **KEYS))

    blank = pl.concat([VISITS.clear(1), VISITS[:2], VISITS.clear(2), VISITS[2:]])
    assert stack(blank).equals(stack(VISITS))
    with pytest.raises(survacc.InputError, match="'marker' has a value, but no subject"):
        stack(blank.with_columns(pl.col("marker").fill_null(1)))
