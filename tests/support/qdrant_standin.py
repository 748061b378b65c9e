"""A strict stand-in for a Qdrant server, on loopback. It is not a real server.

It speaks the REST API to the real client, and keeps points in qdrant-client's local mode. Requests are
validated against the client's own models with unknown keys refused, and strict mode is on.

    with QdrantStandIn() as qdrant:
        cache = SemanticCache(url=qdrant.url)
        qdrant.fault = "hang"  # or "refuse", 429, 503; None mends it
        qdrant.drop_collection()
"""

import json
import re
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient
from qdrant_client import models as m

MAX_BODY = 32 * 2**20
ROUTES = {
    ("GET", "/exists"): ("exists", None),
    ("GET", ""): ("info", None),
    ("PUT", ""): ("create", m.CreateCollection),
    ("PATCH", ""): ("update", m.UpdateCollection),
    ("DELETE", ""): ("drop", None),
    ("PUT", "/index"): ("index", m.CreateFieldIndex),
    ("PUT", "/vectors"): ("add_vector", m.DenseVectorNameConfig),
    ("PUT", "/points"): ("upsert", m.PointsList),
    ("POST", "/points"): ("retrieve", m.PointRequest),
    ("POST", "/points/query/batch"): ("query", m.QueryRequestBatch),
    ("POST", "/points/scroll"): ("scroll", m.ScrollRequest),
    ("POST", "/points/count"): ("count", m.CountRequest),
    ("POST", "/points/delete"): ("delete", m.PointsSelector),
    ("POST", "/points/batch"): ("batch", m.UpdateOperations),
}
ADAPTERS = {model: TypeAdapter(model) for _, model in ROUTES.values() if model}


class Refusal(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def parse(model, body):
    try:
        request = ADAPTERS[model].validate_json(body, strict=True)
    except ValidationError as error:
        raise Refusal(400, f"Format error in JSON body: {error}") from None
    _refuse_dropped_keys(json.loads(body), request)
    return request


def _refuse_dropped_keys(sent, parsed):
    """Some of the client's models ignore unknown keys."""
    if isinstance(parsed, BaseModel) and isinstance(sent, dict):
        for key, value in sent.items():
            if key not in type(parsed).model_fields:
                raise Refusal(400, f"Format error in JSON body: unknown field `{key}`")
            _refuse_dropped_keys(value, getattr(parsed, key))
    elif isinstance(parsed, list) and parsed and isinstance(parsed[0], BaseModel):
        for pair in zip(sent, parsed, strict=True):
            _refuse_dropped_keys(*pair)


class Collection:
    """Each public method answers one route."""

    def __init__(self, request, strict):
        self.request, self.strict, self.indexes = request, strict, {}
        self.metadata = request.metadata
        self.local = QdrantClient(":memory:")
        self.local.create_collection("c", vectors_config=request.vectors)

    def info(self, _):
        info = self.local.get_collection("c")
        info.config.metadata = self.metadata
        info.config.strict_mode_config = m.StrictModeConfigOutput(enabled=True, **self.strict)
        info.payload_schema = {
            field: m.PayloadIndexInfo(data_type=kind, points=0) for field, kind in self.indexes.items()
        }
        return info

    def update(self, request):
        self.metadata = (self.metadata or {}) | request.metadata
        return True

    def index(self, request):
        self.indexes[request.field_name] = getattr(request.field_schema, "type", request.field_schema).value
        return m.UpdateResult(status="completed")

    def add_vector(self, request, name):
        return self.local.create_vector_name("c", name, request)

    def upsert(self, request):
        self._at_most(len(request.points), "upsert_max_batchsize")
        return self.local.upsert("c", request.points)

    def retrieve(self, request):
        return self.local.retrieve("c", request.ids, request.with_payload, request.with_vector)

    def query(self, request):
        for search in request.searches:
            self._check(search.filter)
            self._at_most(search.limit, "max_query_limit")
            search.params = None  # local mode is always exact, and warns of these
        return self.local.query_batch_points("c", request.searches)

    def scroll(self, request):
        self._check(request.filter)
        self._at_most(request.limit or 10, "max_query_limit")
        if request.order_by:
            self._require_index(request.order_by.key, "float", "integer")
        points, offset = self.local.scroll(
            "c",
            request.filter,
            request.limit,
            request.order_by,
            request.offset,
            request.with_payload,
            request.with_vector,
        )
        return m.ScrollResult(points=points, next_page_offset=offset)

    def count(self, request):
        self._check(request.filter)
        if request.exact and self.strict.get("search_allow_exact") is False:
            raise Refusal(400, "Bad request: Exact search disabled!")
        return self.local.count("c", request.filter)

    def delete(self, request):
        self._check(getattr(request, "filter", None))
        return self.local.delete("c", request)

    def batch(self, request):
        try:
            return self.local.batch_update_points("c", request.operations)
        except KeyError as error:
            raise Refusal(404, f"Not found: No point with id {error} found") from None

    def _check(self, condition):
        if isinstance(condition, m.Filter):
            for clause in condition.must, condition.should, condition.must_not:
                for each in clause if isinstance(clause, list) else [clause]:
                    self._check(each)
        elif isinstance(condition, m.FieldCondition):
            self._require_index(condition.key, *(("float", "integer") if condition.range else ("keyword",)))

    def _require_index(self, field, *kinds):
        if self.indexes.get(field) not in kinds:
            raise Refusal(400, f'Bad request: Index required but not found for "{field}" of type {kinds}')

    def _at_most(self, number, limit):
        if not 0 < number <= self.strict.get(limit, number):
            raise Refusal(400, f"Bad request: Limit exceeded: {number} against {limit}")


class QdrantStandIn:
    """Keyword options are strict mode's limits, such as `max_query_limit=10`."""

    def __init__(self, api_key=None, **strict):
        self.api_key, self.strict = api_key, strict
        self.collections = {}
        self.requests = []
        """(route name, client port) of each request that was served."""
        self.before = lambda route, body: None
        """Called ahead of each request, to stage a race."""
        self._fault, self._port, self._server = None, 0, None
        self._connections = set()
        self._lock = threading.RLock()
        self._mended = threading.Event()

    def __enter__(self):
        self._listen()
        self.url = f"http://127.0.0.1:{self._port}"
        return self

    def __exit__(self, *_):
        self._mended.set()
        self._stop()

    @property
    def fault(self):
        return self._fault

    @fault.setter
    def fault(self, fault):
        assert fault in (None, "refuse", "hang", 429, 503)
        (self._mended.clear if fault == "hang" else self._mended.set)()
        self._fault = fault
        if fault == "refuse":
            self._stop()
        elif self._server is None:
            self._listen()

    def drop_collection(self, name="semcache"):
        with self._lock:
            del self.collections[name]

    def _listen(self):
        self._server = _Server(("127.0.0.1", self._port), _Handler)
        self._server.standin, self._port = self, self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _stop(self):
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _answer(self, handler, body):
        if self._fault == "hang":
            self._mended.wait()
            raise Refusal(408, "Timeout")
        if isinstance(self._fault, int):
            raise Refusal(
                self._fault, "Rate limiting exceeded" if self._fault == 429 else "Service unavailable"
            )
        if handler.headers["api-key"] != self.api_key and self.api_key:
            raise Refusal(403, "Invalid api-key")
        if len(body) > MAX_BODY:
            raise Refusal(400, "JSON payload is larger than allowed")
        address = urlsplit(handler.path)
        match = re.fullmatch(r"/collections/([^/]+)(?:(/vectors)/([^/]+)|(/.*))?", address.path)
        key = match and (handler.command, match[2] or match[4] or "")
        if key not in ROUTES:
            raise Refusal(404, f"The stand-in has no route {handler.command} {address.path}")
        route, model = ROUTES[key]
        if route in ("upsert", "delete", "batch", "index") and parse_qs(address.query).get("wait") != [
            "true"
        ]:
            raise Refusal(400, "Without wait=true, a real server may not have applied this write on return")
        request = model and parse(model, body)
        self.before(route, body)
        with self._lock:
            self.requests.append((route, handler.client_address[1]))
            return to_jsonable_python(
                self._serve(route, unquote(match[1]), request, *filter(None, [match[3]]))
            )

    def _serve(self, route, name, request, *rest):
        if route == "exists":
            return {"exists": name in self.collections}
        if route == "drop":
            return self.collections.pop(name, None) is not None
        if route == "create":
            if name in self.collections:
                raise Refusal(409, f"Wrong input: Collection `{name}` already exists!")
            self.collections[name] = Collection(request, self.strict)
            return True
        if name not in self.collections:
            raise Refusal(404, f"Not found: Collection `{name}` doesn't exist!")
        try:
            return getattr(self.collections[name], route)(request, *rest)
        except (ValueError, AssertionError) as error:
            raise Refusal(400, f"Wrong input: {error}") from None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        connections = self.server.standin._connections
        connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        connections.discard(self.connection)

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply = 200, {"result": self.server.standin._answer(self, body), "status": "ok"}
        except Refusal as refusal:
            status, reply = refusal.status, {"status": {"error": str(refusal)}}
        data = json.dumps(reply | {"time": 0.0}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
