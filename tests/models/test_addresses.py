import shutil
import ssl
import subprocess
import sys

import pytest
from aiohttp import web

from proctor.errors import RunStopped, TrialError
from proctor.models.addresses import Address
from proctor.models.exchange import ProviderCall
from proctor.models.settings import Provider, RoleTable
from tests.fake_provider import FakeProvider
from tests.models.trials import table_of, trial


@pytest.mark.parametrize(
    ("name", "path", "url"),
    [
        ("openai", "/responses", "https://api.openai.com/v1/responses"),
        ("anthropic", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("gemini", "/chat/completions", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("gemini", "/v1/models/m:countTokens", "https://generativelanguage.googleapis.com/v1/models/m:countTokens"),
    ],
)
def test_a_built_in_provider_is_at_its_vendors_address(name, path, url, monkeypatch):
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "vendors-key-123")
    assert Address(f"{name}:m", RoleTable().provider(name)).url(ProviderCall(path, b"")) == url


def test_azures_dated_api_has_responses_below_the_resource():
    address = Address("p:m", Provider("azure", "https://a.example/openai/", api_version="2026-01-01"))
    expected = "https://a.example/openai/responses?a=1&api-version=2026-01-01"
    assert address.url(ProviderCall("/responses?a=1", b"")) == expected


@pytest.mark.parametrize(
    ("name", "variable", "base"),
    [
        ("openai", "OPENAI_BASE_URL", "/v1"),
        ("anthropic", "ANTHROPIC_BASE_URL", ""),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", ""),
    ],
)
def test_the_vendors_variable_moves_a_built_in_provider(name, variable, base, monkeypatch):
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "vendors-key-123")
    with FakeProvider("Here.") as fake:
        monkeypatch.setenv(variable, fake.url + base)
        table = RoleTable(roles={"agent": f"{name}:m"})
        assert Address(f"{name}:m", table.provider(name)).base_url.startswith(fake.url)
        reply, _ = trial(table)
    assert reply.text == "Here."
    assert fake.requests[0].headers["authorization"] == "Bearer vendors-key-123"


def test_openais_variables_for_headers_are_honoured(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: blue\nX-Site: a:b")
    with FakeProvider() as fake:
        trial(table_of(fake.provider()))
    expected = {"openai-organization": "org-1", "openai-project": "proj-1", "x-team": "blue", "x-site": "a:b"}
    assert expected.items() <= fake.requests[0].headers.items()


def test_a_call_goes_through_the_proxy_unless_its_host_is_local(monkeypatch):
    monkeypatch.setenv("no_proxy", "other.invalid")
    with FakeProvider("Proxied.") as proxy, FakeProvider("Direct.") as local:
        monkeypatch.setenv("http_proxy", proxy.url.removeprefix("http://"))
        far, _ = trial(table_of(Provider("openai", "http://provider.invalid/v1")))
        near, _ = trial(table_of(local.provider()))
    assert (far.text, near.text) == ("Proxied.", "Direct.")
    assert proxy.requests[0].headers["host"] == "provider.invalid"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_private_certificate_is_trusted_only_through_ssl_cert_file(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class SecureProvider(FakeProvider):
        async def _start(self):
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=context).start()
            self.url = f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    with SecureProvider("Here.") as fake:
        table = table_of(fake.provider(), retries=0)
        untrusted, _ = trial(table)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
        missing, _ = trial(table)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        reply, _ = trial(table)
    assert isinstance(untrusted, TrialError)
    assert "CERTIFICATE_VERIFY_FAILED" in str(untrusted)
    assert isinstance(missing, RunStopped)
    assert reply.text == "Here."


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "gemini"])
def test_chat_needs_no_sdk_and_an_sdks_client_says_how_to_get_it(protocol, monkeypatch):
    for sdk in ("openai", "anthropic"):
        monkeypatch.setitem(sys.modules, sdk, None)

    async def wants_client(model):
        return model.anthropic() if protocol == "anthropic" else model.openai()

    with FakeProvider("{}") as fake:
        table = table_of(fake.provider(protocol))
        reply, _ = trial(table, lambda model: model.chat("Hi", schema={"type": "object", "properties": {}}))
        _, meter = trial(table, wants_client)
    assert reply.text == "{}"
    assert isinstance(meter.fault, RunStopped)
    assert "pip install" in str(meter.fault)
