"""The page of a sitting, served to this machine alone. Every path begins with a token."""

import secrets
import socket
import sys
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from flask import Blueprint, Flask, Response, abort, jsonify, request
from werkzeug.serving import WSGIRequestHandler, make_server

from dhd.data import ImageSet
from dhd.errors import DhdError
from dhd.judging.sitting import Sitting
from dhd.labelling.label_file import LabelFile
from dhd.labelling.rows import NOTES
from dhd.report.pages.asking import asking_page, full_picture
from dhd.report.parts.thumbnails import thumbnail
from dhd.report.words.scores import Decision
from dhd.report.words.sitting import standing_words
from dhd.report.words.text import readable

Result = TypeVar("Result")

_HOST = "127.0.0.1"
_SMALL, _SECONDS_TO_SEND = 160, 5


def listen(port: int) -> socket.socket:
    """On that port, or on any free one for 0."""
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise DhdError(f"Port {port} cannot be used ({error.strerror}). Give another --port, or none.") from error


def announce(link: str) -> None:
    """Tell the user where the page is."""
    print(
        f"Label at {link}\nEach answer is saved at once. Ctrl-C stops, and the same command goes on.", file=sys.stderr
    )


class Desk:
    """A `sitting` on the `probe`, of which only the `shown` places are the target's. Its answers go to the `file`."""

    def __init__(self, sitting: Sitting, probe: ImageSet, shown: Collection[int], file: LabelFile) -> None:
        self.sitting, self.probe, self.shown, self.file = sitting, probe, shown, file
        self._classes, self._lock, self._next = sitting.hearing.given.classes, threading.Lock(), sitting.ask()
        self._finishing, self._sent, self._ending = threading.Event(), threading.Event(), Future[Decision]()
        # Python waits for these at its exit, which would crash a request's own thread in the midst of torch.
        self._preparer, self._judge = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def serve(self, listener: socket.socket, finish: Callable[[], tuple[Result, Decision]]) -> Result:
        """Until the user finishes. Then call `finish`, and show its words."""
        token, port = secrets.token_urlsafe(16), listener.getsockname()[1]
        server = make_server(_HOST, port, self.app(token), True, request_handler=_Quiet, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            announce(f"http://{_HOST}:{port}/{token}/")
            while not self._finishing.wait(0.5):  # On Windows, a wait without end does not hear Ctrl-C.
                pass
            words = Decision("No model was written", "bad", "The terminal says why. Your answers are saved.")
            try:
                result, words = finish()
            finally:
                self._ending.set_result(words)
                self._sent.wait(_SECONDS_TO_SEND)
            return result
        finally:
            server.shutdown()
            for worker in self._preparer, self._judge:
                worker.shutdown(cancel_futures=True)

    def app(self, token: str) -> Flask:
        """The paths, under that `token`."""
        app, paths = Flask(__name__, static_folder=None), Blueprint("sitting", __name__, url_prefix=f"/{token}")
        app.config["TRUSTED_HOSTS"] = [_HOST, "localhost"]
        paths.get("/")(self._page)
        paths.get("/images/<int:place>")(self._picture)
        paths.get("/standing")(self._standing)
        paths.get("/answers")(self._answers)
        paths.post("/answers")(self._answer)
        paths.post("/finish")(self._finish)
        app.register_blueprint(paths)
        app.register_error_handler(DhdError, lambda error: ({"fault": readable(str(error))}, 409))
        return app

    def _page(self) -> str:
        return asking_page(self._classes)

    def _picture(self, place: int) -> Response:
        if place not in self.shown:
            abort(404)
        side = _SMALL if "small" in request.args else None
        with self._lock:  # A user's Dataset may not bear two threads.
            pixels = self.probe.read(place, side)
        content, kind = (thumbnail(pixels, side), "image/jpeg") if side else full_picture(pixels)
        return Response(content, mimetype=kind)

    def _standing(self) -> dict[str, Any]:
        standing = self._judge.submit(self.sitting.standing).result()
        done = standing.decision != "label more" and not standing.checks_needed
        return {**_shown(standing_words(standing, self.sitting.goal)), "done": done}

    def _answers(self) -> dict[str, Any]:
        with self._lock:
            self._preparer.submit(self.sitting.prepare)
            answers = [(place, one.label) for place, one in self.sitting.answers.items() if place in self.shown]
            return {"next": self._next, "answers": answers}

    def _answer(self) -> dict[str, Any]:
        """A page says what the answer `was` when it showed the image, so that it replaces none that it has not seen."""
        sent: Any = request.get_json()
        try:
            place, label, was = sent["image"], sent["answer"], sent["was"]
        except (KeyError, TypeError):
            abort(400)
        is_class = type(label) is int and 0 <= label < len(self._classes)
        if type(place) is not int or place not in self.shown or not (is_class or label in NOTES):
            abort(400)
        with self._lock:
            if self._finishing.is_set():
                raise DhdError("This sitting is finished. Run the command again to go on.")
            if (earlier := self.sitting.answers.get(place)) is None or earlier.label == was:
                try:
                    answer = self.sitting.would_be(place, label)
                except KeyError:
                    abort(400)
                name, note = (self._classes[label], "") if is_class else ("", label)
                self.file.write(self.probe, place, name, note, answer.weight, answer.check)
                self.sitting.answer(place, label)
                self._next = self.sitting.ask()
        return self._answers()

    def _finish(self) -> Response:
        with self._lock:
            self._finishing.set()
        response = jsonify(_shown(self._ending.result()))
        response.call_on_close(self._sent.set)
        return response


def _shown(words: Decision) -> dict[str, str]:
    return {"headline": words.headline, "tone": words.tone, "step": "\n".join(map(readable, words.step.split("\n")))}


class _Quiet(WSGIRequestHandler):
    """The usual one logs every request."""

    def log(self, *_: Any) -> None:
        """Nothing."""
