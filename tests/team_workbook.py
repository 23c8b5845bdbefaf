"""A team's workbook: title, merged cells, two sheets, formulas, a table, a chart, dropdowns and comments."""

from datetime import datetime

import openpyxl
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import Alignment, Border, Color, Font, PatternFill, Side
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table, TableStyleInfo

from ledger_audit.model.columns import MAIN

HEADERS = [column.korean for column in MAIN] + ["비고", "남은횟수"]
ROWS = [
    ["R-1", "K-1", datetime(2026, 9, 1, 8, 0, 1), 1, 3, "시간초과", None, 10, None, "결과대조", None],
    ["R-2", "K-2", datetime(2026, 9, 1, 8, 0, 2), 1, 3, "연결오류", "미반영", 10, 10, "재시도대기", "고객 문의"],
    ["R-3", "K-3", datetime(2026, 9, 1, 8, 0, 3), 1, 3, "권한오류", "미반영", 10, None, "수동중단", None],
    ["R-4", "K-4", datetime(2026, 9, 1, 8, 0, 4), 1, 3, "성공", "반영", 10, None, "완료", None],
]


def save_team_workbook(path="team.xlsx", rows=ROWS):
    """Save the workbook. The ledger is on sheet 원장, with its header in row 3."""
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = "원장"
    sheet["A1"] = "9월 결제 재시도 원장"
    sheet["A1"].font = Font(size=16, bold=True)
    sheet.merge_cells("A1:F1")
    for row_number, values in enumerate([HEADERS, *rows], 3):
        is_header = values is HEADERS
        for column, value in enumerate(values if is_header else [*values, f"=E{row_number}-D{row_number}"], 1):
            cell = sheet.cell(row_number, column, value)
            cell.font = Font(name="Noto Sans CJK KR", size=9, bold=is_header, color=Color(theme=3))
            cell.fill = PatternFill("solid", fgColor=Color(theme=4, tint=0.6) if is_header else "FFFFF8E1")
            cell.border = Border(bottom=Side("thin", color="FF999999"))
            cell.alignment = Alignment(horizontal="center")
            if column == 3 and not is_header:
                cell.number_format = "yyyy/mm/dd hh:mm:ss"
    last_row = 3 + len(rows)
    sheet.column_dimensions["C"].width = 20
    sheet.freeze_panes = "C4"
    sheet.page_setup.orientation, sheet.sheet_properties.pageSetUpPr.fitToPage = "landscape", True
    table = Table(displayName="Ledger", ref=f"A3:L{last_row}")
    table.tableStyleInfo = TableStyleInfo(name="TableStyleLight9")
    sheet.add_table(table)
    dropdown = DataValidation(type="list", formula1='"반영,미반영,미확인,일부반영"', sqref=f"G4:G{last_row}")
    sheet.add_data_validation(dropdown)
    sheet.conditional_formatting.add("J4:J99", CellIsRule("equal", ['"완료"'], font=Font(color="FF008000")))
    sheet["G4"].comment = Comment("PG사에 문의함", "정산팀")

    summary = workbook.create_sheet("집계")
    for state in ("완료", "결과대조"):
        summary.append([state, f'=COUNTIF(원장!J:J,"{state}")'])
    chart = BarChart()
    chart.add_data(Reference(summary, min_col=2, min_row=1, max_row=2))
    summary.add_chart(chart, "D2")
    workbook.save(path)
    return path
