"""OAuth through the SDK: a link for the user, and tokens in a file that only they can read."""

import os
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import httpx2
from mcp.client import oauth

from ..core.questions import Answer, ServerQuestion, UnattendedError
from ..privacy.secrets import remember
from .config import Config
from .waiting import Waiters

_ADDRESS = {
    "type": "string",
    "title": "Address",
    "description": "If the browser ends on a page that it cannot reach, paste that page's address.",
}


def token_folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "aisuite-nb" / "mcp"


class SignIn(httpx2.Auth):
    """Does nothing, and touches no file, until the server answers 401."""

    def __init__(
        self, config: Config, waiters: Waiters, new_client: Callable[[], httpx2.AsyncClient]
    ) -> None:
        self._config, self._waiters, self._new_client = config, waiters, new_client
        self._user: oauth.UserAuth | None = None

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        if not self._user:
            if (yield request).status_code != 401:
                return
            self._user = await self._account()
        async with aclosing(self._user.async_auth_flow(request)) as flow:
            request = await anext(flow)
            while True:
                remember(request.headers.get("authorization", "").split()[1:])
                response = yield request
                try:
                    request = await flow.asend(response)
                except StopAsyncIteration:
                    return

    async def sign_out(self) -> None:
        await (self._user or await self._account()).delete_tokens()

    async def _account(self) -> oauth.UserAuth:
        given, client = self._config.oauth or {}, None
        if id := given.get("client_id"):
            issuer = (
                await self._with(oauth.ServerSettings()).discover()
            ).authorization_server.issuer
            secret = given.get("client_secret")
            client = oauth.RegisteredClient(issuer=issuer, client_id=id, client_secret=secret)
        scopes, redirect = given.get("scopes"), given.get("redirect_uri")
        settings = oauth.ServerSettings(
            client=client,
            scopes=scopes.split() if isinstance(scopes, str) else scopes,
            redirect_uri=redirect,
            allow_fixed_redirect_uri=bool(redirect),
        )
        return self._with(settings)

    def _with(self, settings: oauth.ServerSettings) -> oauth.UserAuth:
        url = str(self._config.server_url)
        app = oauth.OAuthApp(
            "aisuite_nb",
            store=oauth.FileOAuthStore(token_folder(), encryption_key=None),
            authorization_handler=self._authorize,
            server_settings={url: settings},
            http_client_factory=self._new_client,
        )
        return app.auth(url, user_id="local")

    async def _authorize(self, user: oauth.UserAuth, challenge: Any) -> None:
        async with self._waiters.paused():
            await oauth.authorize_in_browser(user, challenge, open_url=self._show_link)

    async def _show_link(self, start: str) -> None:
        """The SDK listens at `start`, and cancels this when the browser comes back.

        The kernel may be on another machine than the browser. So the user is given the link that
        `start` leads to, and may bring back the address at which the browser got stuck.
        """
        async with httpx2.AsyncClient(trust_env=False, verify=False) as listener:  # plain HTTP
            link = (await listener.get(start)).headers["location"]
            state, message = parse_qs(urlsplit(link).query)["state"], "Sign in to use this server."
            while address := await self._ask(message, link):
                back = urlsplit(address)
                query = parse_qs(back.query)
                if query.get("state") == state and query.keys() & {"code", "error"}:
                    here = back._replace(scheme="http", netloc=urlsplit(start).netloc)
                    await listener.get(here.geturl())
                    return
                message = "That is not the address at which this sign-in ended. Sign in again."

    async def _ask(self, message: str, link: str) -> str:
        schema = {"type": "object", "properties": {"address": _ADDRESS}}
        question = ServerQuestion(self._config.name, message, schema, link)
        try:
            answer = await self._waiters.ask(question, otherwise=_print_link)
        except UnattendedError:
            raise oauth.OAuthError("nobody is here to sign in; do it once in a notebook") from None
        if answer is None:
            raise oauth.OAuthError("you declined to sign in")
        return str(answer.get("address", "")).strip()


def _print_link(question: ServerQuestion) -> Answer:
    print(f"To sign in to the MCP server {question.server!r}, open:\n{question.url}", flush=True)
    return {}
