"""Sending alerts, by webhook and by email. One that cannot be sent is logged, and fails nothing."""

import os
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from arcuate.assets.core.addresses import is_loopback
from arcuate.assets.core.errors import log
from arcuate.assets.core.settings import Alerts
from arcuate.assets.core.settings_file import alert_settings
from arcuate.assets.core.site import Site

TIMEOUT_SECONDS = 10


class Alert(NamedTuple):
    event: str  # failure, recovery, new_champion, drift or stale_exports
    text: str


class NotSent(Exception):
    """Its words are fit for a log."""


def send(site: Site, found: list[Alert]) -> None:
    if not found:
        return
    settings = alert_settings(site.settings_file)
    channels: dict[str, Callable[[Alerts, Alert], None]] = {}
    if settings.webhook:
        channels["webhook"] = _post
    if settings.email_to:
        channels["email"] = _email
    for name, deliver in channels.items():
        for alert in found:
            try:
                deliver(settings, alert._replace(text=f"{settings.name}: {alert.text}"))
            except Exception as error:  # a library's words would quote the webhook's address, which is a secret
                why = str(error) if isinstance(error, NotSent) else type(error).__name__
                log.warning("An alert could not be sent by %s (%s). It said: %s", name, why, alert.text)


def _post(settings: Alerts, alert: Alert) -> None:
    import requests  # slow to load, and seldom needed

    assert settings.webhook
    with requests.Session() as session:
        session.trust_env = not is_loopback(urlsplit(settings.webhook).hostname)  # no proxy reaches this machine's own
        reply = session.post(settings.webhook, json=alert._asdict(), timeout=TIMEOUT_SECONDS, allow_redirects=False)
    if reply.status_code >= 300:
        raise NotSent(f"status {reply.status_code}")


def _email(settings: Alerts, alert: Alert) -> None:
    import smtplib
    import ssl
    from email.message import EmailMessage
    from email.utils import formatdate

    assert settings.smtp_host
    message = EmailMessage()
    message["From"], message["To"], message["Date"] = settings.email_from, ", ".join(settings.email_to), formatdate()
    message["Subject"] = f"{settings.name}: {alert.event.replace('_', ' ')}"
    message.set_content(alert.text)
    if settings.smtp_password_env and settings.smtp_password_env not in os.environ:
        raise NotSent("the variable that smtp_password_env names is not set")
    with smtplib.SMTP(settings.smtp_host, settings.smtp_port, timeout=TIMEOUT_SECONDS) as server:
        if not is_loopback(settings.smtp_host):
            server.starttls(context=ssl.create_default_context())
        if settings.smtp_password_env:
            server.login(settings.smtp_user or str(settings.email_from), os.environ[settings.smtp_password_env])
        server.send_message(message)
