"""Stands in for the person at the page of `dhd label`."""

import json
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread
from unittest.mock import patch
from urllib.request import ProxyHandler, Request, build_opener


def fetch(link, path, body=None):
    """What the server answers, as JSON where it is that."""
    request = Request(
        link + path, None if body is None else json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with build_opener(ProxyHandler({})).open(request, timeout=300) as response:
        return json.load(response) if response.headers.get_content_type() == "application/json" else response.read()


def give(link, count, answer):
    """Answer so many images with what `answer` says of each one's picture. Returns their places."""
    places = []
    while len(places) < count and (place := fetch(link, "answers")["next"]) is not None:
        fetch(link, "answers", {"image": place, "answer": answer(fetch(link, f"images/{place}")), "was": None})
        places.append(place)
    return places


def _in_a_thread(work, *arguments):
    result = Future()

    def run():
        try:
            result.set_result(work(*arguments))
        except BaseException as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return result


@contextmanager
def attended(count=3):
    """Any sitting in the block gets that many answers, and is finished."""

    def attend(link):
        try:
            give(link, count, lambda _: 0)
        finally:
            fetch(link, "finish", {})

    people = []
    with patch("dhd.report.pages.serving.announce", lambda link: people.append(_in_a_thread(attend, link))):
        yield
    for person in people:
        person.result(300)


def serving(work):
    """Start `work`, which serves a sitting. Returns its link, and its future result."""
    links = SimpleQueue()
    with patch("dhd.report.pages.serving.announce", links.put):
        result = _in_a_thread(work)
        result.add_done_callback(lambda _: links.put(None))
        return links.get() or result.result(), result
