"""What stands between Weir and the servers: a proxy before the catalog, and a gate before MinIO."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl, urlencode

from harness.network.exchange import Exchange, Headers, Policy, Reply
from harness.network.proxy import Proxy, proxy_to
from harness.servers.credentials import basic
from harness.storage.minio import REGION
from harness.tables.log import Json
from harness.unity.server import API, Unity

CLIENT_ID, CLIENT_SECRET = "robot", "secret-of-robot"
EXPIRED = b"<Error><Code>ExpiredToken</Code><Message>The provided token has expired.</Message></Error>"


@dataclass(frozen=True)
class Call:
    """A request to the catalog."""

    method: str
    path: str
    body: str
    authorization: str | None

    def is_commit(self) -> bool:
        return self.method == "POST" and ('"add-commit"' in self.body or '"commit_info"' in self.body)


@dataclass(frozen=True)
class Access:
    """A request to the store."""

    method: str
    path: str
    step: str
    session_token: str | None
    is_expired: bool


def call_of(request: Exchange) -> Call:
    path = request.path.removeprefix(f"{API}/")
    return Call(request.command, path, request.body.decode(), request.headers["Authorization"])


def json_reply(status: int, body: Json, headers: Headers = ()) -> Reply:
    return status, [("Content-Type", "application/json"), *headers], json.dumps(body).encode()


def refusing(status: HTTPStatus, retry_after: int | None = None) -> Policy:
    headers = [] if retry_after is None else [("Retry-After", str(retry_after))]
    reply = json_reply(status, {"error_code": status.name, "message": status.phrase}, headers)
    return lambda request: request.reply(*reply)


def losing_reply(request: Exchange) -> None:
    request.forward()
    request.hang_up()


@dataclass
class Front:
    unity: Unity
    catalog: Proxy = field(init=False)
    store: Proxy = field(init=False)
    calls: list[Call] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    # Every token and key that has passed.
    secrets: set[str] = field(default_factory=set)
    # When each session token ends. MinIO's own last at least 15 minutes, so the gate enforces these.
    expiries: dict[str, float] = field(default_factory=dict)
    # Fields that only Databricks has, to add to the description of the table with a full name.
    extras: dict[str, Json] = field(default_factory=dict)
    page_size: int | None = None
    credential_seconds: float | None = None
    oauth_seconds: int = 3600
    # Runs before the store gets a request, and may hold it.
    on_access: Callable[[Access], object] = id

    def url(self, catalog: str) -> str:
        return f"unity+http://{self.catalog.address}/{catalog}"

    def environment(self) -> dict[str, str]:
        """Variables that lead Weir to the store, and to no keys."""
        gate = f"http://{self.store.address}"
        return {
            "AWS_ENDPOINT_URL": gate,
            "AWS_REGION": REGION,
            "AWS_ALLOW_HTTP": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "AWS_EC2_METADATA_DISABLED": "true",
            # A client that ignores the line above still stays on loopback.
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": gate,
            "AWS_METADATA_ENDPOINT": gate,
        }

    def reset(self) -> None:
        """Forget the requests so far, and stop interfering."""
        self.calls, self.accesses, self.extras = [], [], {}
        self.page_size, self.credential_seconds, self.oauth_seconds, self.on_access = None, None, 3600, id

    @contextmanager
    def disturbing(
        self, policies: Sequence[Policy], when: Callable[[Call], bool] = lambda _: True
    ) -> Iterator[None]:
        """Hand the next calls that suit `when` to `policies`, one each. The block must use them all."""
        left, lock = list(policies), threading.Lock()

        def choose(request: Exchange) -> None:
            with lock:
                policy = left.pop(0) if left and when(call_of(request)) else self.relay
            self.record(request)
            policy(request)

        with self.catalog.acting(choose):
            yield
        assert not left, f"{len(left)} calls never came"

    def down(self) -> AbstractContextManager[None]:
        return self.catalog.acting(Exchange.hang_up)

    def granting(self, credentials: Json) -> AbstractContextManager[None]:
        """Answer each call for temporary credentials with these."""

        def choose(request: Exchange) -> None:
            if call_of(request).path.startswith("temporary-"):
                request.reply(*json_reply(HTTPStatus.OK, credentials))
            else:
                self.serve(request)

        return self.catalog.acting(choose)

    def record(self, request: Exchange) -> None:
        call = call_of(request)
        self.calls.append(call)
        if call.authorization:
            self.secrets.add(call.authorization.split()[-1])

    def serve(self, request: Exchange) -> None:
        self.record(request)
        self.relay(request)

    def relay(self, request: Exchange) -> None:
        path, _, query = request.path.partition("?")
        if path == "/oidc/v1/token":
            request.reply(*self.sign_in(request))
            return
        if self.page_size and request.command == "GET" and path in {f"{API}/schemas", f"{API}/tables"}:
            request.path = f"{path}?{urlencode(dict(parse_qsl(query)) | {'max_results': self.page_size})}"
        status, headers, body = request.forward()
        if status != HTTPStatus.OK or not body.startswith(b"{"):
            request.reply(status, headers, body)
            return
        answer = json.loads(body) | self.extras.get(path.removeprefix(f"{API}/tables/"), {})
        if keys := answer.get("aws_temp_credentials"):
            answer["expiration_time"] = self.lend(
                keys["secret_access_key"], keys["session_token"], answer["expiration_time"]
            )
        for it in answer.get("storage-credentials", []):
            it["expiration-time-ms"] = self.lend(
                it["config"]["s3.secret-access-key"],
                it["config"]["s3.session-token"],
                it["expiration-time-ms"],
            )
        request.reply(*json_reply(status, answer))

    def lend(self, secret: str, session_token: str, expiry_ms: int) -> int:
        """Note credentials, and return the expiry to give them."""
        if self.credential_seconds:
            expiry_ms = int((time.time() + self.credential_seconds) * 1000)
        self.secrets |= {secret, session_token}
        self.expiries[session_token] = expiry_ms / 1000
        return expiry_ms

    def sign_in(self, request: Exchange) -> Reply:
        """A mock of a workspace's OAuth endpoint, whose one service principal is the administrator."""
        form = dict(parse_qsl(request.body.decode()))
        given = request.headers["Authorization"] or basic(
            form.get("client_id", ""), form.get("client_secret", "")
        )
        if given != basic(CLIENT_ID, CLIENT_SECRET):
            return json_reply(HTTPStatus.UNAUTHORIZED, {"error": "invalid_client"})
        if (form.get("grant_type"), form.get("scope")) != ("client_credentials", "all-apis"):
            return json_reply(HTTPStatus.BAD_REQUEST, {"error": "invalid_request"})
        token = self.unity.token(seconds=self.oauth_seconds)
        answer = {"access_token": token, "token_type": "Bearer", "expires_in": self.oauth_seconds}
        return json_reply(HTTPStatus.OK, answer)

    def admit(self, request: Exchange) -> None:
        """As at S3, what counts is the time at which a request arrives."""
        token = request.headers["x-amz-security-token"]
        is_expired = time.time() > self.expiries.get(token or "", math.inf)
        access = Access(request.command, request.path, request.step(), token, is_expired)
        self.accesses.append(access)
        if is_expired:
            request.reply(HTTPStatus.BAD_REQUEST, [], b"" if request.command == "HEAD" else EXPIRED)
        else:
            self.on_access(access)
            request.relay()


@contextmanager
def front_of(unity: Unity) -> Iterator[Front]:
    front = Front(unity)
    with (
        proxy_to(unity.address, policy=front.serve) as front.catalog,
        proxy_to(unity.minio.address, policy=front.admit) as front.store,
    ):
        yield front
