"""The period review, for a period that the user chooses."""

from dataclasses import replace
from datetime import datetime, timedelta

from flask import Blueprint, request
from werkzeug.wrappers import Response

from ..errors import LedgerError
from ..pipeline.times import parse_period
from ..reporters.period.html import render_period_html
from .screens import get_workspace, render_screen

blueprint = Blueprint("trends", __name__)


@blueprint.get("/trends")
def show_trends() -> Response:
    workspace = get_workspace()
    summary = workspace.get_listing().summary
    today = datetime.fromtimestamp(summary.result.now, summary.result.zone).date()
    last_month_end = today.replace(day=1) - timedelta(days=1)
    shortcuts = {
        "this_month": {"from": today.replace(day=1), "until": today},
        "last_month": {"from": last_month_end.replace(day=1), "until": last_month_end},
        "all": {},
    }
    start, end = (request.args.get(name) or None for name in ("from", "until"))
    try:
        period = parse_period(replace(workspace.options, metrics_from=start, metrics_until=end), summary.result.zone)
    except LedgerError as error:
        return render_screen("trends", error, shortcuts=shortcuts, review="")
    return render_screen("trends", shortcuts=shortcuts, review=render_period_html(summary, period))
