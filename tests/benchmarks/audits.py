"""The suites that time `check`, `report` and `audit()`."""

from harness import (
    NOW,
    PEERS,
    build_check_command,
    build_command,
    build_python_command,
    print_comparison_header,
    print_header,
    print_row,
    start_postgres,
    time_process,
)
from make_ledger import HEADER

MILLION = 1_000_000
CSV_SHAPES = ("random-run-ids", "attempt-log", "one-key", "all-wrong", "free-text", "korean-times", "cp949")
PERIOD = ("--from", "2026-09-01", "--until", "2026-09-14")
API = "import sys, pandas, ledger_audit; audit = ledger_audit.audit({}, now=sys.argv[2]); audit.rows; audit.findings"


def build_peer_command(name, *arguments):
    return build_python_command(PEERS / f"with_{name}.py", *arguments)


def build_pandas_command(call, argument):
    return build_python_command("-c", f"import sys, pandas; pandas.{call}", argument)


def time_peers(benchmark):
    medium, large = benchmark.create_input(100_000), benchmark.create_input(MILLION)
    output, workbook = benchmark.output_directory / "peer.xlsx", benchmark.create_input(300_000, "clean.xlsx")
    print_comparison_header()
    peers = {
        "pandas + pandera + XlsxWriter": build_peer_command("pandera", medium, output, "xlsxwriter"),
        "Polars + xlsxturbo": build_peer_command("polars", medium, output),
    }
    benchmark.compare_commands(
        "100,000 rows to a workbook", benchmark.build_report_command(medium, "audit.xlsx"), peers
    )
    peers = {"Frictionless": build_peer_command("frictionless", medium)}
    benchmark.compare_commands("100,000 rows, check", build_check_command(medium), peers)
    peers = {name: build_peer_command(name.lower(), large) for name in ("pandera", "Pointblank", "Polars")}
    benchmark.compare_commands("1,000,000 rows, check", build_check_command(large), peers)
    peers = {"pandas.read_excel": build_pandas_command("read_excel(sys.argv[1], engine='calamine')", workbook)}
    benchmark.compare_commands("300,000-row xlsx, check", build_check_command(workbook), peers)


def time_receipts(benchmark):
    ledger, receipts = benchmark.create_input(MILLION), benchmark.create_input(MILLION, "receipts.csv")
    options = ["--receipts", receipts, "--receipts-applied", "결제완료", "--receipts-until", NOW]
    with receipts.open("rb") as file:
        options += ["--receipts-count", str(sum(1 for _ in file) - 1), "--receipts-delay", "1m"]
    command = build_check_command(ledger, "--timezone", "Asia/Seoul", *options)
    peer = [benchmark.datacompy_python, PEERS / "with_datacompy.py", ledger, receipts]
    print_comparison_header()
    peers = {"DataComPy on pandas": peer, "DataComPy on Polars": [*peer, "polars"]}
    benchmark.compare_commands("1,000,000 rows against receipts", command, peers)


def time_postgres(benchmark):
    import psycopg

    types = ["text", "text", "timestamp", "int", "int", "text", "text", "int", "int", "text"]
    columns = ", ".join(f'"{name}" {data_type}' for name, data_type in zip(HEADER, types, strict=True))
    with start_postgres() as server:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute(f"CREATE TABLE jobs ({columns})")
            with connection.cursor().copy("COPY jobs FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(benchmark.create_input(MILLION).read_bytes())
            connection.execute("VACUUM jobs")
        command = build_check_command(server.url, "--query", "SELECT * FROM jobs")
        peers = {"pandas.read_sql": build_pandas_command("read_sql('SELECT * FROM jobs', sys.argv[1])", server.url)}
        print_comparison_header()
        benchmark.compare_commands("1,000,000 rows in PostgreSQL, check", command, peers)


def print_relative_times(benchmark, commands):
    """Print each command's measurement, and its time over that of the first."""
    measurements = benchmark.measure_commands(*commands.values())
    print_header("Work", "Time and memory", "Time ÷ the first row's")
    for label, measurement in zip(commands, measurements, strict=True):
        print_row(label, measurement, f"{measurement.seconds / measurements[0].seconds:.2f}")


def time_formats(benchmark):
    ledger = benchmark.create_input(MILLION)
    names = ("clean.csv", *(f"{shape}.csv" for shape in CSV_SHAPES), "parts", "clean.jsonl")
    commands = {f"check {name}": build_check_command(benchmark.create_input(MILLION, name)) for name in names}
    commands["check --since CSV"] = build_check_command(ledger, "--since", ledger)
    for extension in ("md", "html", "csv", "xlsx"):
        commands[f"report .{extension}"] = benchmark.build_report_command(ledger, f"audit.{extension}")
    for label, source in (("a path", "sys.argv[1]"), ("pandas.read_csv", "pandas.read_csv(sys.argv[1])")):
        commands[f"audit() on {label}"] = build_python_command("-c", API.format(source), ledger, NOW)
    print_relative_times(benchmark, commands)


def time_limits(benchmark):
    """Time the work whose cost is limited to a multiple of the plain check's."""
    ledger, baseline = benchmark.create_input(MILLION), benchmark.output_directory / "baseline.json"
    time_process(benchmark.build_report_command(ledger, baseline.name))
    commands = {
        "check": build_check_command(ledger),
        "report .json": benchmark.build_report_command(ledger, "audit.json"),
        "check --since JSON": build_check_command(ledger, "--since", baseline),
        "check half-damaged.csv": build_check_command(benchmark.create_input(MILLION, "half-damaged.csv")),
        "period review": [*benchmark.build_report_command(ledger, "period.html"), *PERIOD],
    }
    print_relative_times(benchmark, commands)


def time_workbooks(benchmark):
    paths = (benchmark.create_input(300_000, f"{name}.xlsx") for name in ("clean", "formulas", "uncalculated"))
    print_relative_times(benchmark, {f"check {path.name}": build_check_command(path) for path in paths})


def time_scale(benchmark):
    checks = {f"check {n:,} rows": build_check_command(benchmark.create_input(n)) for n in (MILLION, 10 * MILLION)}
    print_relative_times(benchmark, checks)
    paths = (benchmark.create_input(100_000, name) for name in ("clean.csv", "wide.csv"))
    reports = {f"{path.name} to a workbook": benchmark.build_report_command(path, "audit.xlsx") for path in paths}
    print_relative_times(benchmark, reports)


def time_startup(benchmark):
    commands = {
        "--help": build_command("--help"),
        "template": build_command("template", "--force", "-o", benchmark.output_directory / "template.csv"),
        "explain aws": build_command("explain", "aws"),
        "check 8 rows": build_check_command(benchmark.create_input(8)),
        "import pandera.pandas": build_python_command("-c", "import pandera.pandas"),
    }
    print_relative_times(benchmark, commands)
