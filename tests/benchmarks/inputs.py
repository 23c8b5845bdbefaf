"""Generate the benchmark's input files."""

import csv
import json
import random
from datetime import date, datetime, timedelta
from functools import partial
from itertools import batched

from make_ledger import HEADER, generate_rows, write_csv

RUN, KEY, TIME, ATTEMPTS, LIMIT, ERROR, APPLIED, BASE, WAIT, STATE = range(10)
START = datetime(2026, 9, 1)


def create_key(index):
    """Return distinct keys in pseudorandom order, which is the worst case for an index."""
    return f"RK-{index * 0x9E3779B97F4A7C15 % 2**64:016x}"


def to_attempt_log(index, row):
    """Four attempts per key, each a start row and a result row, interleaved with a thousand other keys."""
    block, offset = divmod(index // 2, 4_000)
    attempt, key = divmod(offset, 1_000)
    ids, time = [f"R-{block:05}{key:03}", create_key(1_000 * block + key)], START + timedelta(seconds=2 * index)
    if index % 2:
        return [*ids, time, attempt + 1, 4, *row[ERROR:WAIT], "", "", ""]
    return [*ids, "", attempt + 1, 4, "", "", row[BASE], "", "running", time]


def to_one_key(index, row):
    return ["R-1", "RK-1", START + timedelta(seconds=2 * index), index + 1, 10**9, *row[ERROR:WAIT], "", ""]


def to_all_wrong(index, row):
    return [*row[:TIME], f"soon {index}", -index - 1, "x", row[ERROR], "maybe", -1, 7, "재시도대기"]


def to_half_damaged(index, row):
    """Every other row has an invalid cell, so its cells are searched for the keys of the sendable rows."""
    column, value = ((ATTEMPTS, f"{row[ATTEMPTS]}?"), (LIMIT, "x"), (APPLIED, "maybe"))[index % 3]
    return [*row[:column], value, *row[column + 1 :]] if index % 2 else row


def to_edited(index, row):
    """One row in a hundred is overwritten by the result of a further attempt."""
    if index % 100:
        return row
    result_at = START + timedelta(days=30, seconds=index)
    return [*row[:TIME], result_at, row[ATTEMPTS] + 1, row[LIMIT], "HTTP 429", "", *row[BASE:]]


def to_free_text(index, row):
    return [*row[:ERROR], f"{row[ERROR]}: call {row[KEY]} failed after {index} ms", *row[APPLIED:]]


def to_korean_times(index, row):
    at = START + timedelta(seconds=2 * index)
    text = f"{at.year}. {at.month}. {at.day} {'오전' if at.hour < 12 else '오후'} {at.hour % 12 or 12}:{at:%M:%S}"
    return [*row[:TIME], row[TIME] and text, *row[ATTEMPTS:]]


def to_random_run_ids(index, row):
    return [create_key(-index - 1), *row[KEY:]]


def to_200_columns(index, row):
    """The extra columns alternate between a few repeated words, numbers and unique text."""
    return [*row, *(f"status {index % 7}", index * 37 % 100_003, f"t{index:x}") * 64][:200]


def write_transformed_csv(transform, extra_headers, path, rows):
    write_csv(path, (transform(index, row) for index, row in enumerate(rows)), header=[*HEADER, *extra_headers])


def write_json_lines(path, rows):
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            record = {name: None if cell == "" else cell for name, cell in zip(HEADER, row, strict=True)}
            print(json.dumps(record, ensure_ascii=False), file=file)


def write_workbook(path, rows, formula_result=None):
    """With `formula_result`, add a date-only deadline and a formula to each row."""
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as workbook:
        sheet, date_format = workbook.add_worksheet(), workbook.add_format({"num_format": "yyyy-mm-dd"})
        sheet.write_row(0, 0, [*HEADER, *(["deadline", "remaining"] if formula_result is not None else [])])
        for index, row in enumerate(rows, 1):
            sheet.write_row(index, 0, [*row[:TIME], row[TIME] and datetime.fromisoformat(row[TIME]), *row[ATTEMPTS:]])
            if formula_result is not None:
                sheet.write_datetime(index, len(row), date(2027, 12, 1 + index % 28), date_format)
                sheet.write_formula(index, len(row) + 1, f"=E{index + 1}-D{index + 1}", None, formula_result)


def write_csv_directory(path, rows):
    path.mkdir()
    for index, batch in enumerate(batched(rows, 10_000, strict=False)):
        write_csv(path / f"part-{index:03}.csv", batch)


def write_receipts(path, rows):
    """List each applied request, half of the unknown outcomes, and 5% other orders, with a few duplicates."""
    rng = random.Random(1)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["거래일시", "요청키", "거래상태", "거래금액", "승인번호"])
        for row_index, row in enumerate(rows):
            keys = [f"WEB-{row_index}"] * (rng.random() < 0.05)
            if row[APPLIED] == "반영" or (row[APPLIED] == "미확인" and rng.random() < 0.5):
                keys += [row[KEY]] * (1 + (rng.random() < 0.0001))
            for index, key in enumerate(keys if row[TIME] else ()):
                time = datetime.fromisoformat(row[TIME]) - timedelta(seconds=1)
                writer.writerow([time, key, "결제완료", f"{rng.randint(1, 900) * 100:,}", f"{row_index:08d}{index}"])


WRITERS = {
    "clean.csv": write_csv,
    "random-run-ids.csv": partial(write_transformed_csv, to_random_run_ids, []),
    "attempt-log.csv": partial(write_transformed_csv, to_attempt_log, ["first_sent_at"]),
    "one-key.csv": partial(write_transformed_csv, to_one_key, []),
    "all-wrong.csv": partial(write_transformed_csv, to_all_wrong, []),
    "half-damaged.csv": partial(write_transformed_csv, to_half_damaged, []),
    "edited.csv": partial(write_transformed_csv, to_edited, []),
    "free-text.csv": partial(write_transformed_csv, to_free_text, []),
    "korean-times.csv": partial(write_transformed_csv, to_korean_times, []),
    "wide.csv": partial(write_transformed_csv, to_200_columns, [f"field {index}" for index in range(190)]),
    "cp949.csv": partial(write_csv, encoding="cp949"),
    "receipts.csv": write_receipts,
    "clean.jsonl": write_json_lines,
    "clean.xlsx": write_workbook,
    "formulas.xlsx": partial(write_workbook, formula_result=2),
    "uncalculated.xlsx": partial(write_workbook, formula_result=0),
    "parts": write_csv_directory,
}


def write_input(path, row_count, name):
    """Write the input `name`, which is a key of `WRITERS`, with `row_count` ledger rows."""
    temporary_path = path.with_name(f"temporary-{path.name}")
    WRITERS[name](temporary_path, generate_rows(row_count))
    temporary_path.replace(path)
