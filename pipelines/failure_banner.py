"""Dagster's page for a run has no place at its top for why it failed, so a script of ours is added to make one."""

import re
from importlib.resources import files

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response

from arcuate.assets.core.wiring.resource import FAILURE_TAG


class FailureBanner(BaseHTTPMiddleware):
    """Every address gives the same page, whose policy allows only the scripts that bear its nonce."""

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = await call_next(request)
        nonce = re.search(r"'nonce-(\w+)'", response.headers.get("content-security-policy", ""))
        if not nonce:
            return response
        page = b"".join([chunk async for chunk in response.body_iterator])  # type: ignore[attr-defined]
        script = files("arcuate.pipelines").joinpath("failure_banner.js").read_text(encoding="utf-8")
        added = f'<script type="module" nonce="{nonce[1]}">{script.replace("FAILURE_TAG", FAILURE_TAG)}</script></body>'
        del response.headers["content-length"]
        return Response(page.replace(b"</body>", added.encode()), response.status_code, response.headers)
