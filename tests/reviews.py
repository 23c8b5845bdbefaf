"""Read the period review as a user sees it: from the page that `report` writes."""

from pathlib import Path

from generated_month import AUGUST
from ledgers import AS_OF, make_request
from lxml import html


def make_august_row(number, at="10 10:00:01", **cells):
    return make_request(number, **{"result_at": f"2026-08-{at}"} | cells)


class ReviewPage:
    def __init__(self, cli, source, *options, period=AUGUST):
        run = cli("report", source, *period, *AS_OF, "--lang", "en", *options, "-o", "review.html")
        assert run.status == 0, run.err
        self.root = html.fromstring(Path("review.html").read_bytes())
        self.text = " ".join(self.root.body.text_content().split())

    def list_rows(self, first_header, index=0):
        """Return the cell texts of the table whose first header is `first_header`, or None."""
        tables = self.root.xpath("//table[tr[1]/th[1] = $header]", header=first_header)
        rows = tables[index].xpath("tr[td]") if tables else None
        return rows and [[cell.text_content() for cell in row.xpath("td[not(svg)]")] for row in rows]

    def get_table(self, first_header):
        rows = self.list_rows(first_header)
        return rows and {label: cells for label, *cells in rows}

    def get_bars(self, title, series="This period"):
        """Return the value of each bar by its label."""
        tooltips = (text.rpartition(": ") for text in self.root.xpath(f"//svg[@*='{title}']//title/text()"))
        return {
            name.partition(" · ")[0]: int(value.replace(",", ""))
            for name, _, value in tooltips
            if name.endswith(series)
        }

    def get_figures(self):
        return {card.text: card.findtext("b") for card in self.root.find_class("figures")[0]}
