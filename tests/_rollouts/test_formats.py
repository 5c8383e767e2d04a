"""The reader: every form of a file gives the same columns, and a broken one says where."""

import csv
import gzip
import io
import json
import math
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rlhf_kernels as rk
from rlhf_kernels._rollouts import chunk, json_file, stream
from rlhf_kernels._rollouts import rows as gathering
from rlhf_kernels._rollouts.columns import Resolver

pytestmark = pytest.mark.usefixtures("empty_folder")

SENTIMENT = Path(__file__).parents[2] / "examples" / "sentiment.jsonl"
COLUMNS = {
    "step": [1, 1, 2],
    "prompt_id": ["7", "7", "8"],
    "response": ['a "}": \\', "caf\u00e9 \U0001f600 \u2028", ""],
    "reward": [1.0, 0.5, -0.25],
    "log_probs_policy": [[-1.0, -0.5], [-2.0], []],
    "log_probs_reference": [[-1.25, -1.0], [-1.5], []],
}
ROWS = [dict(zip(COLUMNS, cells, strict=True)) for cells in zip(*COLUMNS.values(), strict=True)]
JOB = {("rewards" if name == "reward" else name): cells for name, cells in COLUMNS.items()}


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def second_row(**changes):
    return lines([ROWS[0], {**ROWS[1], **changes}, ROWS[2]])


def to_parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def quoted(cell):
    return [quoted(item) for item in cell] if isinstance(cell, list) else str(cell)


def as_lists(columns):
    """Without the groups, which have tests of their own."""
    return {k: x if isinstance(x, list) else x.tolist() for k, x in columns.items() if k != "group"}


def to_csv(rows, **dialect):
    writer = csv.DictWriter(file := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


CLEAN, CSV = lines(ROWS), to_csv(ROWS)
COMMAS = [{**row, "reward": str(row["reward"]).replace(".", ",")} for row in ROWS]


@pytest.fixture(params=["fast", "tiny chunks"])
def read(request, tmp_path, monkeypatch):
    if request.param != "fast":
        monkeypatch.setattr(json_file, "BLOCK", 1)
        monkeypatch.setattr(gathering, "CHUNK_BYTES", 1)
    monkeypatch.chdir(tmp_path)

    def read(content, **options):
        Path("run").write_bytes(content.encode() if isinstance(content, str) else content)
        return as_lists(rk.read_rollouts("run", **options))

    return read


FORMS = {
    "clean": CLEAN,
    "no final newline": CLEAN.rstrip("\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n " + CLEAN.replace("\n", "\n\t\n"),
    "joined files with marks": "".join("\ufeff" + lines([row]) for row in ROWS),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
    "a record over two lines": '{"meta": {"a": 1}\n, ' + CLEAN[1:],
    "objects on one line": CLEAN.replace("\n", ""),
    "a key twice in an unread object": CLEAN.replace('{"step"', '{"m": {"a": 1, "a": 2}, "step"'),
    "table of lists": json.dumps(COLUMNS),
    "table by index": json.dumps({k: dict(enumerate(cells)) for k, cells in COLUMNS.items()}),
    "split table": json.dumps({"columns": [*COLUMNS], "data": [[*row.values()] for row in ROWS]}),
    "csv": CSV,
    "tsv in utf-16": to_csv(ROWS, delimiter="\t").encode("utf-16"),
    "gzipped csv with a mark": gzip.compress(CSV.encode("utf-8-sig")),
    "csv with bars and quotes": to_csv(ROWS, delimiter="|", quoting=csv.QUOTE_ALL),
    "csv with decimal commas": "sep=;\n" + to_csv(COMMAS, delimiter=";"),
    "csv with a title and empty rows": 'Reward, "run 3\n\n' + CSV.replace("\r\n", "\r,,,,,\r\r"),
    "csv with an index and capitals": to_csv(
        [
            {"": at} | {k.upper().replace("_", " "): v for k, v in r.items()}
            for at, r in enumerate(ROWS)
        ]
    ),
    "csv of arrays": to_csv(
        [{**r, "log_probs_policy": np.array(r["log_probs_policy"])} for r in ROWS]
    ),
    "csv with a title in brackets": "[Run 3]\n" + CSV,
    "keys like a table's": lines({**row, "columns": ["a"], "data": [[1]]} for row in ROWS),
    "joined csv files": "".join(to_csv([row]) for row in ROWS),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "job": json.dumps({**JOB, "beta": 0.2}),
    "indented job": json.dumps(JOB, indent=2),
    "key case": lines({k.title().replace("_", ""): v for k, v in row.items()} for row in ROWS),
    "keys differ by row": lines(
        [ROWS[0], {k.upper(): ROWS[1][k] for k in sorted(COLUMNS)}, ROWS[2]]
    ),
    "extra keys": second_row(meta={"reward": 9, "loss": math.nan}, score=3),
    "null columns": lines({**row, "values": None, "mask": None} for row in ROWS),
    "parquet with null columns": to_parquet(
        {**COLUMNS, "values": pa.nulls(3, pa.list_(pa.float32())), "mask": pa.nulls(3)}
    ),
    "numbers as strings": lines({k: quoted(v) for k, v in row.items()} for row in ROWS),
    "list as a string": second_row(log_probs_policy="[-2.0]"),
    "other number types": second_row(prompt_id=7.0, step=1.0, log_probs_policy=[-2]),
    "parquet": to_parquet(COLUMNS, row_group_size=2),
    "gzipped parquet": gzip.compress(to_parquet(COLUMNS)),
    "parquet of strings": to_parquet({k.upper(): quoted(v) for k, v in COLUMNS.items()}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_columns(read, form):
    assert read(FORMS[form]) == COLUMNS


@pytest.mark.parametrize("form", ["clean", "gzip", "utf-16", "array", "csv", "parquet"])
def test_standard_input(monkeypatch, form):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert as_lists(rk.read_rollouts("-")) == COLUMNS
    assert not sys.stdin.closed


BROKEN = [
    ("", "the file holds no responses"),
    ("[]", "the file holds no responses"),
    (CLEAN[:-20], "line 3: the record is cut off"),
    (CLEAN[:20], "line 1: the record is cut off"),
    (json.dumps(ROWS)[:-1], "line 1: the file is cut off"),
    (json.dumps(ROWS)[:-20], "line 1, element 3: the record is cut off"),
    (json.dumps(ROWS) + "\n[]", "line 2: unexpected '['"),
    ('[\n{"reward": 1},\n{\n"reward": x}]', "line 4, element 2: invalid JSON"),
    ("[1, 2]", "line 1: expected a JSON object"),
    (CLEAN + "\x1e\n", "line 4: expected a JSON object"),
    (CLEAN + "3\n", "line 4: expected a JSON object, got '3'"),
    ('[{"reward":1} {"reward":2},]', "line 1: expected ',' or ']'"),
    ('[{"reward":1},]', "line 1: expected a JSON object, got ']'"),
    ('{"reward": 1,\n{"reward": 2}\n', "in the record from line 1"),
    ('{"response": "a\n{"reward": 2}\n', "line 1: the record is cut off"),
    ("# run 3\n" + CLEAN, "line 1: expected JSON or a header with a rollout column, got '# run 3'"),
    (CLEAN + '{"mean": 1}', "If line 4, with the keys 'mean', is a summary"),
    ('{"prompt": "a", "error": "timeout"}\n' + CLEAN, "If line 1, with the keys 'prompt', 'error'"),
    ('{"reward": {"a": 1, "b": 0}}', "or save a table of columns by records"),
    ('{"prompt": "q", "completion": "A", "rewards": [1.0, 0.5]}', "if the row is one response"),
    ("reward,step\n1,2\n1,2,3\n", "line 3: 3 cells, but the header has 2"),
    ('response,reward\n"a\nb",1\nc\n', "line 4: 1 cells, but the header has 2"),
    ('response,reward\n"a,1\n', "line 2: a quote is unclosed"),
    ("reward,reward\n1,2\n", "line 1: the column 'reward' appears twice"),
    ('reward\n"1,234"\n', "line 2: '1,234' may be thousands or a decimal"),
    ("step;reward\n1;0,5\n1.000;1\n", "line 3: '1.000' may be thousands or a decimal"),
    ('response\treward\n"a\t1\nb\t0\nc"\t1\n', "line 2: a quoted cell may as well be several rows"),
    (
        '{"log_probs_policy": [-0.1, 1.0]}',
        "log_probs_policy[1] must be at most 0, got 1.0; if that",
    ),
    ('{"reward": 1, "epoch": 0.5}', "it is read from 'epoch', unless you pass columns={'step'"),
    ("prompt,response,reward\na,b,1\nTotal,,1\n", "line 3: the row 'Total' is a summary"),
    ("values\n[1. 2. ... 9.]\n", "line 2: values at token 2 must be a number, got Ellipsis"),
    ("prompt,reward\na,1\nprompt,reward,note\nb,1,x\n", "line 3: 3 cells, but the header has 2"),
    ("prompt,reward\na,1\nGrand Total,1\n", "line 3: the row 'Grand Total' is a summary"),
    ('{"m": {"a": 1, "a": 2}, "reward": 1, "reward": 2}', "appears twice"),
    (CSV.encode().replace("\u00e9".encode(), b"\xe9"), "line 3: byte 0xe9 is not UTF-8"),
    ('{"values": [1], "loss_mask": [1, 0]}', "loss_mask has 2; columns={'mask': ''} reads no mask"),
    (pickle.dumps(ROWS), "is a pickle"),
    (b"\xff\xff\xff\xff\x78\x00\x00\x00", "is an Arrow file"),
    (CLEAN.encode().replace("\u00e9".encode(), b"\xe9"), "line 2: byte 0xe9 is not UTF-8"),
    (CLEAN.encode("utf-16")[:-1], "the text is broken or cut off"),
    (gzip.compress(CLEAN.encode())[:-9], "the gzip stream is broken or cut off"),
    (b"PK\x03\x04", "is a zip archive"),
    ('{"loss": 1}', "line 1: no rollout column among the keys 'loss'"),
    ('{"reward": 1, "reward" : 2}', "line 1: in this record, the key 'reward' appears twice"),
    ('{"reward": 1, "Reward": 2}', "line 1: both 'reward' and 'Reward'"),
    (CLEAN + '{"reward": 1}', "line 4: no step, though the first response has it"),
    (second_row(values=[0]), "line 2: has values, though the first response does not"),
    (second_row(reward="1,5"), "line 2: reward must be a number, got '1,5'"),
    (second_row(reward="1_5"), "line 2: reward must be a number"),
    (second_row(reward=10**400), "line 2: reward must be a number"),
    (second_row(reward=math.inf), "line 2: reward must be finite"),
    (second_row(step=1.5), "line 2: step must be a whole number"),
    (second_row(log_probs_policy=-2.0), "line 2: log_probs_policy must be a list"),
    (second_row(log_probs_policy=["x"]), "line 2: log_probs_policy at token 0 must be a number"),
    (second_row(log_probs_policy=[None]), "line 2: log_probs_policy[0] must be finite, got null"),
    (second_row(log_probs_policy=[-math.inf]), "line 2: log_probs_policy[0] must be finite"),
    (second_row(log_probs_policy=[0, 0]), "line 2: log_probs_policy has 2 tokens but log_probs_r"),
    ('{"values": [1], "mask": [2]}', "line 1: mask[0] must be 0 or 1"),
    (json.dumps({**JOB, "rewards": [1]}), "has 3 responses but 'rewards' has 1"),
    (json.dumps({**JOB, "rewards": [1, "x", 1]}), "line 1, response 1: reward must be a number"),
    (lines([{**JOB, "beta": 1}, {**JOB, "beta": 2}]), "line 2: beta is 2.0, but was 1.0"),
    ('{"rewards": [1, 0], "response": "a"}', "line 1: 'response' must have one entry per response"),
    ('{"reward": ' + "[" * 200_000 + "}", "line 1: the JSON is nested too deeply"),
    ("[" + '{"a":' * 200_000, "line 1, element 1: the JSON is nested too deeply"),
    ('{"a":' * 300 + "1" + "}" * 300, "line 1: in this record, recursion limit exceeded"),
    (json.dumps(ROWS, ensure_ascii=False).encode("cp1252", "replace"), "byte 0xe9 is not UTF-8"),
    ('{"reward": ' + "9" * 5000 + "}", "line 1: in this record, number out of range"),
    (to_parquet(COLUMNS)[:-9], "the Parquet file is broken or cut off"),
    (to_parquet({"values": [[1.0], None]}), "row 2: no values, though the first"),
    (to_parquet({"reward": [1, 2], "step": [None, 3]}), "row 2: has step, though the first"),
    (second_row(step=None), "line 2: no step, though the first response has it"),
    (to_parquet({"values": [[1.0], [2.0, None]]}), "row 2: values[1] must be finite"),
]


@pytest.mark.parametrize(("content", "cause"), BROKEN, ids=[cause for _, cause in BROKEN])
def test_a_broken_file_gets_one_line_with_the_place(read, content, cause):
    with pytest.raises(ValueError, match=rf"\Arun: .*{re.escape(cause)}.*\Z"):
        read(content)


@pytest.mark.parametrize(
    "start", ['{"response": "', '[{"response": "', CLEAN + '{"response": "', "response\n"]
)
def test_a_long_record_is_refused(read, monkeypatch, start):
    monkeypatch.setattr(chunk, "MAX_RECORD", 2**20)
    monkeypatch.setattr(json_file, "BLOCK", 2**12)
    with pytest.raises(ValueError, match=r"line \d(, element 1)?: over the limit of 1 MB"):
        read(start + "x" * 2**21 + '"}')


def test_the_limit_is_on_a_record_not_on_an_array(read, monkeypatch):
    monkeypatch.setattr(chunk, "MAX_RECORD", 300)
    assert read(json.dumps(ROWS * 5))["reward"] == COLUMNS["reward"] * 5


def test_damage_to_a_parquet_footer_is_refused_or_loses_no_row(tmp_path):
    content, path = to_parquet({"values": [[1.0], [2.0, 3.0]]}, store_schema=False), tmp_path / "f"
    footer = int.from_bytes(content[-8:-4], "little") + 8
    refusals = []
    for at in range(len(content) - footer, len(content)):
        for byte in (0, 2):
            path.write_bytes(content[:at] + bytes([byte]) + content[at + 1 :])
            try:
                assert len(rk.read_rollouts(path)["values"]) == 2
            except ValueError as error:
                refusals.append(str(error))
    assert refusals
    assert all(text.startswith(f"{path}: ") and text.isprintable() for text in refusals)


def test_missing_values(read):
    columns = read(second_row(reward=None, response=None))
    assert math.isnan(columns["reward"][1])
    assert columns["response"][1] is None


def test_a_long_integer_stays_exact(read):
    assert read(lines([{"ground_truth": 10**30 + 1}])) == {"ground_truth": [str(10**30 + 1)]}


def test_masked_tokens_are_dropped_whatever_they_hold(read):
    job = {"rewards": [1, 2], "values": [[1, None, 3], [4, 5, 6]], "mask": [[1, 0, 1], [0, 0, 0]]}
    assert read(json.dumps(job)) == {"reward": [1, 2], "values": [[1, 3], []]}


def test_renamed_columns(read):
    content = lines([{"reward": 9, "Score": 1, "bonus": 0.5, "rewards": [1, 0.5]}])
    assert read(content, columns={"reward": "score"}) == {"reward": [1]}
    assert read(content, columns={"reward": "score+bonus"}) == {"reward": [1.5]}
    with pytest.raises(ValueError, match="line 1: no key 'rm', given for reward"):
        read(content, columns={"reward": "rm"})
    with pytest.raises(ValueError, match=r"must be one of .* got 'score'"):
        read(content, columns={"score": "reward"})


def test_a_chat_response_is_the_assistants_text(read):
    turns = [("assistant", "a"), ("tool", "b"), ("assistant", [{"type": "text", "text": "c"}])]
    chat = [{"role": role, "content": content} for role, content in turns]
    assert read(lines([{"prompt": chat, "response": chat}])) == {
        "prompt": ["assistant: a\ntool: b\nassistant: c"],
        "response": ["a\nc"],
    }


def test_parquet_lists_keep_their_type(tmp_path):
    column = pa.array([[1.0, 2.0], [], [3.0]] * 30, pa.list_(pa.float32()))
    (tmp_path / "run").write_bytes(to_parquet({"values": column}))
    rows = rk.read_rollouts(tmp_path / "run")["values"]
    assert (rows.tolist(), rows.values.dtype) == (column.to_pylist(), np.float32)


def test_parquet_is_decoded_in_small_pieces_whatever_its_first_rows_are(tmp_path):
    offsets = np.cumsum([0] + [1] * 16 + [8000] * 1000)
    column = pa.ListArray.from_arrays(offsets, np.zeros(offsets[-1]))
    (tmp_path / "run").write_bytes(to_parquet({"values": column}))
    before, held = pa.total_allocated_bytes(), []
    for part in stream.read_chunks(str(tmp_path / "run"), Resolver({}, ["values"])):
        held.append(pa.total_allocated_bytes() - before + part.columns["values"].values.nbytes)
    assert 0 < max(held) < column.nbytes / 6


def test_a_parquet_json_cell_that_does_not_parse_stays_text(read):
    column = pa.array(['"a"', "not json", "null"], pa.json_())
    assert read(to_parquet({"response": column})) == {"response": ["a", "not json", None]}


def test_a_long_parquet_row_is_refused(read, monkeypatch):
    monkeypatch.setattr(chunk, "MAX_RECORD", 2**20)
    with pytest.raises(ValueError, match="row group 1: over the limit of 1 MB"):
        read(to_parquet({"values": [np.zeros(2**18)]}))


def test_half_a_surrogate_pair_is_replaced(read):
    content = r'{"response": "\ud800 \\ud800 \ud83d\ude00 \uDC00"}'
    assert read(content) == {"response": ["\ufffd \\ud800 \U0001f600 \ufffd"]}


@pytest.mark.parametrize(
    "key", ["mask", "response_mask", "loss_mask", "action_mask", "completion_mask"]
)
def test_a_trainers_mask_is_used(read, key):
    rows = [{"values": [1, 2], key: None}, {"values": [3, 4], key: [False, True]}]
    for content in (lines(rows), to_csv(rows), to_parquet(pa.Table.from_pylist(rows))):
        assert read(content) == {"values": [[1, 2], [4]]}
        assert read(content, columns={"mask": ""}) == {"values": [[1, 2], [3, 4]]}


def test_a_token_counts_if_every_mask_keeps_it(read):
    row = {"values": [1, 2, 3], "response_mask": [1, 1, 0], "loss_mask": [0, 1, 1]}
    assert read(lines([row])) == {"values": [[2]]}
    assert read(lines([{"reward": 1, "loss_mask": "unused"}])) == {"reward": [1]}


def test_a_csv_of_arrays_as_numpy_prints_them(read):
    parts = np.array([{"text": "it's nan, "}, {"text": "array([1 2])"}])
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": parts}]
    row = {"response": np.array(turns), "ground_truth": np.array(["1", "2"], object)}
    row |= {"values": np.array([-1.0, np.nan, 1e-9]), "mask": np.array([True, False, True])}
    expected = {"response": ["it's nan, array([1 2])"], "ground_truth": ['["1", "2"]']}
    assert read(to_csv([row])) == expected | {"values": [[-1, 1e-9]]}


def test_dotted_paths(read):
    rows = [{"info": {"scores": [1, 2], "id": "a"}, "out": [{"text": "x"}, {"text": "y"}]}]
    paths = {"reward": "info.scores.0+info.scores.1", "response": "out.-1.text"}
    for content in (lines(rows), to_csv(rows), to_parquet(pa.Table.from_pylist(rows))):
        assert read(content, columns=paths) == {"response": ["y"], "reward": [3]}
        many = {"reward": "info.scores", "response": "out[].text", "prompt_id": "info.id"}
        expected = {"prompt_id": ["a", "a"], "response": ["x", "y"], "reward": [1, 2]}
        assert read(content, columns=many) == expected
        with pytest.raises(ValueError, match=r"no key 'rm', for reward, among .*'scores'"):
            read(content, columns={"reward": "info.rm"})
    flat = to_parquet({"info.rm": [4], "info": [5]})
    assert read(flat, columns={"reward": "info.rm"}) == {"reward": [4]}


@pytest.mark.parametrize(
    "text",
    [
        "007",
        "1.50",
        "[0, 1]",
        '{"a": 1}',
        "None",
        " a\r\n\nb ",
        "[]",
        "a\nstep,prompt,reward\n",
    ],
)
def test_text_in_a_csv_stays_as_written(read, text):
    assert read(to_csv([{"response": text, "reward": "TRUE"}])) == {
        "response": [text],
        "reward": [1],
    }


def test_the_real_rollouts(read):
    rows = [json.loads(line) for line in SENTIMENT.read_text(encoding="utf-8").splitlines()]
    assert read(SENTIMENT.read_bytes()) == {name: [row[name] for row in rows] for name in rows[0]}


def test_thinking_that_a_parser_split_off_is_put_back(read):
    message = {"role": "assistant", "content": "<answer>6</answer>"}
    rows = [{"response": [{**message, "reasoning_content": "a"}]}, {"response": message}]
    assert read(lines(rows))["response"] == [
        "<think>a</think><answer>6</answer>",
        "<answer>6</answer>",
    ]


def test_the_responses_of_one_row_share_its_chat_prompt(read):
    chat = [{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]
    columns = read(lines([{"prompt": chat, "rewards": [1, 0]}]))
    assert (columns["prompt"], columns["reward"]) == (["system: a\nuser: b"] * 2, [1, 0])


def test_a_float32_answer_keeps_its_short_decimal(read):
    content = to_parquet({"ground_truth": pa.array([0.1, None], pa.float32())})
    assert read(content) == {"ground_truth": ["0.1", None]}


def test_an_array_is_read_wherever_a_block_ends_and_refused_wherever_it_is_cut(read):
    row = {"response": 'a"}\\\U0001f600', "reward": -1.5e-3, "x": [True, None, -math.inf, {}]}
    for shift in range(130):
        content = json.dumps([{"pad": "x" * (120 + shift)} | row])
        assert read(content) == {"response": [row["response"]], "reward": [row["reward"]]}
        with pytest.raises(ValueError, match="is cut off"):
            read(content[: -1 - shift])
