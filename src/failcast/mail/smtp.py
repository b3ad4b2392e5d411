"""Hands a mail to the site's server, and knows whether it arrived."""

import os
import re
import smtplib
import socket
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from email.message import EmailMessage

from failcast.config import NAME, Mail
from failcast.errors import FailcastError, unknown

PASSWORD_VARIABLE = "FAILCAST_SMTP_PASSWORD"
PORTS = {"starttls": 587, "tls": 465, "none": 25}
TIMEOUT = 60


class NotSent(Exception):
    """The server certainly does not have the mail."""


class Outage(NotSent):
    """It would take no other mail either."""


class Unconfirmed(Exception):
    """It fell silent after the mail's text, which it may or may not deliver."""


class Server:
    def __init__(self, settings: Mail) -> None:
        """Checks the settings, without connecting."""
        if not (settings.host and settings.sender):
            raise FailcastError(f"sending mail needs `host` and `sender` under [mail] in {NAME}")
        if settings.security not in PORTS:
            raise unknown("mail.security", settings.security, PORTS)
        self._settings, self._host = settings, settings.host
        self._port = PORTS[settings.security] if settings.port is None else settings.port
        if not 0 < self._port < 65536:
            raise FailcastError("mail.port must be from 1 to 65535")
        self._password = _password(settings)
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise FailcastError(f"{settings.ca_file}: cannot read certificates from it ({_why(error)})") from None

    def send(self, mail: EmailMessage, before_text: Callable[[], object] = lambda: None) -> None:
        """`before_text` is called at the last moment at which the mail certainly has not gone."""
        # A connection for each, so that one mail's trouble is not the next one's.
        with closing(self._connected()) as smtp:
            try:
                _expect(smtp.mail(mail["From"].addresses[0].addr_spec), 250)
                _expect(smtp.rcpt(mail["To"].addresses[0].addr_spec), 250, 251)
                # `smtp.data` would not say whether it lost the server before the text or after it.
                _expect(smtp.docmd("DATA"), 354)
            except OSError as error:
                raise NotSent(_why(error)) from None
            before_text()
            try:
                smtp.send(re.sub(rb"(?m)^\.", b"..", mail.as_bytes()) + b".\r\n")
                reply = smtp.getreply()
            except OSError as error:
                raise Unconfirmed(_why(error)) from None
            if not 400 <= reply[0] < 600 and reply[0] != 250:
                raise Unconfirmed(_said(*reply))
            _expect(reply, 250)
            with suppress(OSError):
                smtp.quit()

    def _connected(self) -> smtplib.SMTP:
        security = self._settings.security
        smtp: smtplib.SMTP | None = None
        try:
            if security == "tls":
                smtp = smtplib.SMTP_SSL(
                    self._host, self._port, socket.gethostname(), timeout=TIMEOUT, context=self._tls
                )
            else:
                smtp = smtplib.SMTP(self._host, self._port, socket.gethostname(), TIMEOUT)
            if security == "starttls":
                smtp.starttls(context=self._tls)
            smtp.ehlo_or_helo_if_needed()
            if self._settings.login:
                smtp.login(self._settings.login, self._password)
        except (OSError, UnicodeError) as error:
            if smtp:
                smtp.close()
            raise Outage(f"{self._host}:{self._port}: {_why(error)}") from None
        return smtp


def _password(settings: Mail) -> str:
    if not settings.login:
        return ""
    if settings.security == "none":
        raise FailcastError('mail.login needs mail.security "starttls" or "tls", or the password would travel in clear')
    password = os.environ.get(PASSWORD_VARIABLE, "")
    if not password and (path := settings.password_file):
        try:
            password = path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\r\n")
        except OSError as error:
            raise FailcastError(f"{path}: cannot read the password ({error.strerror})") from None
    if not password:
        raise FailcastError(f"mail.login needs a password: set mail.password_file or {PASSWORD_VARIABLE}")
    if not (password + settings.login).isascii():
        raise FailcastError("mail.login and its password must be ASCII")
    return password


def _expect(reply: tuple[int, bytes], *codes: int) -> None:
    if reply[0] not in codes:
        raise NotSent(_said(*reply))


def _said(code: int, text: bytes | str) -> str:
    return f"the server said {code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"[:300]


def _why(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPResponseException):
        return _said(error.smtp_code, error.smtp_error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}): check mail.host, or set mail.ca_file"
    if isinstance(error, smtplib.SMTPNotSupportedError) and "STARTTLS" in str(error):
        return 'it offers no TLS: if you trust the way to it, set mail.security = "none"'
    return getattr(error, "strerror", None) or str(error)
