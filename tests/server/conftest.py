from browser import browser, open_url  # noqa: F401
from review_app import open_app, serve  # noqa: F401
