"""Keeps one comment or one issue up to date through a forge's REST API. Each forge supplies its paths and fields."""

import json
import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2

from proctor.errors import ProctorError

_ATTEMPTS = 3
_BACKOFF = 1.0
_LONGEST_WAIT = 30.0
_TIMEOUT = 20
_MAX_PAGES = 200


class ForgeError(ProctorError):
    """A request to the forge failed. That never changes a verdict."""

    def __init__(self, message: str, *, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait = wait
        """The seconds until another try, or None if another try would not help."""


def require_variable(name: str, value: str) -> str:
    """Return the value of the environment variable `name`, if it can go in a URL or a header."""
    if not re.fullmatch(r"[!-~]+", value):
        raise ForgeError(f"{name} is {'not valid' if value else 'not set'}.")
    return value


def with_retries(post: Callable[[], str]) -> str:
    """Call `post` again while the forge is busy or down.

    `post` must search as well as write, since a write that got no answer may have been made.
    """
    for attempt in range(1, _ATTEMPTS):
        try:
            return post()
        except ForgeError as error:
            if error.wait is None:
                raise
            time.sleep(error.wait * attempt)
    return post()


class ForgeApi(ABC):
    """A client for one repository. It finds its earlier comment or issue by a marker at the start of the text."""

    # Paths are from the repository's URL. {number} is the pull request's, and {id} the comment's.
    comments_path: str
    comment_path: str
    open_issues_path: str
    update_method: str
    issue_number_field: str
    issue_text_field: str
    close_issue_body: dict[str, str]

    def __init__(self, api_url: str, repository_path: str, headers: dict[str, str]) -> None:
        self._api_url = api_url
        self._repository_url = f"{api_url}/{repository_path}"
        self._headers = headers
        self._user: dict[str, Any] | None = None

    @abstractmethod
    def is_ours(self, item: dict[str, Any]) -> bool:
        """Tell whether this token wrote a comment or an issue.

        Anyone can copy the marker into a comment of their own, and would then control what the report says.
        """

    def post_comment(self, number: int, marker: str, text: str) -> str:
        """Update our comment on a pull request, or else add it. Returns a sentence that says which it did."""
        body = {"body": f"{marker}\n{text}"}
        comments = self.comments_path.format(number=number)
        if found := self._find(f"{comments}?per_page=100", "body", marker):
            try:
                self._write(self.update_method, self.comment_path.format(number=number, id=found["id"]), body)
                return "Updated the comment."
            except ForgeError as error:
                is_gone_or_anothers = error.status in (403, 404) and error.wait is None
                if not is_gone_or_anothers:
                    raise
        self._write("POST", comments, body)
        return "Posted the comment."

    def post_issue(self, marker: str, title: str, text: str, *, is_open: bool) -> str:
        """Open, update or close our one issue. Returns a sentence that says which it did."""
        found = self._find(f"{self.open_issues_path}&per_page=100", self.issue_text_field, marker)
        body = {"title": title, self.issue_text_field: f"{marker}\n{text}"}
        if found:
            path = f"issues/{found[self.issue_number_field]}"
            self._write(self.update_method, path, body if is_open else self.close_issue_body)
            return "Updated the issue." if is_open else "Closed the issue."
        if not is_open:
            return "There is no issue to close."
        self._write("POST", "issues", body)
        return "Opened an issue."

    def current_user(self) -> dict[str, Any]:
        """Return the account that the token belongs to, or {} if the forge will not say."""
        if self._user is None:
            try:
                self._user = self._send("GET", f"{self._api_url}/user").json()
            except ValueError:
                self._user = {}
            except ForgeError as error:
                if error.wait is not None:
                    raise
                self._user = {}
        return self._user or {}

    def is_current_user(self, author: dict[str, Any], *fields: str) -> bool:
        """Tell whether `author` has the same value as the token's account in any of `fields`."""
        user = self.current_user()
        return any(field in user and user[field] == author.get(field) for field in fields)

    def _find(self, path: str, field: str, marker: str) -> dict[str, Any] | None:
        for item in self._list(path):
            if str(item.get(field)).startswith(marker) and self.is_ours(item):
                return item
        return None

    def _list(self, path: str) -> Iterator[dict[str, Any]]:
        """Fetch the items of a list, page by page."""
        first_page = f"{self._repository_url}/{path}"
        url: str | None = first_page
        for _ in range(_MAX_PAGES):
            if not url:
                return
            if urlsplit(url)[:2] != urlsplit(self._api_url)[:2]:
                raise ForgeError("The next page is on another host, which must not get the token.")
            response = self._send("GET", url)
            try:
                yield from (item for item in json.loads(response.content) if isinstance(item, dict))
            except (ValueError, TypeError):
                raise ForgeError(f"{self._api_url} did not answer with a JSON list.") from None
            url = response.links.get("next", {}).get("url")
            if not url and (page := response.headers.get("x-next-page")):
                url = f"{first_page}&page={quote(page)}"
        raise ForgeError(f"There are over {_MAX_PAGES} pages to search.")

    def _write(self, method: str, path: str, body: dict[str, str]) -> None:
        self._send(method, f"{self._repository_url}/{path}", body)

    def _send(self, method: str, url: str, body: dict[str, str] | None = None) -> httpx2.Response:
        try:
            response = httpx2.request(method, url, json=body, headers=self._headers, timeout=_TIMEOUT)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ForgeError(f"{self._api_url} could not be reached: {error}", wait=_BACKOFF) from None
        if not response.is_success:
            raise _error_for(response)
        return response


def _error_for(response: httpx2.Response) -> ForgeError:
    status, retry_after = response.status_code, response.headers.get("retry-after", "")
    message = f"{response.request.method} {response.request.url.path} was answered with {status}: {response.text[:200]}"
    if response.headers.get("x-ratelimit-remaining") == "0" and not retry_after:
        reset = response.headers.get("x-ratelimit-reset", "")  # a time, in seconds since 1970
        seconds = max(int(reset) - time.time(), _BACKOFF) if reset.isdecimal() else math.inf
        message += " The token's rate limit is used up."
        return ForgeError(message, wait=seconds if seconds <= _LONGEST_WAIT else None)
    if status == 429 or status >= 500 or (status == 403 and retry_after):
        wait = float(retry_after) if retry_after.isdecimal() else _BACKOFF
        return ForgeError(message, status=status, wait=wait if wait <= _LONGEST_WAIT else None)
    if status == 403:
        message += " A fork's token cannot write."
    return ForgeError(message, status=status)
