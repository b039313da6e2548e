"""Reaching a cluster, and what is said when that fails."""

import asyncio
import datetime
import socket
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hpack.huffman import HuffmanEncoder
from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH
from small_bots import WHERE


@pytest.mark.parametrize(
    ("env", "remedy"),
    [
        ({"TEMPORAL_NAMESPACE": "default"}, "search-attribute create --namespace default"),
        ({"TEMPORAL_NAMESPACE": "absent"}, "namespace create --namespace absent"),
        ({"TEMPORAL_ADDRESS": "127.0.0.1:CLOSED"}, "check TEMPORAL_ADDRESS"),
        ({"TEMPORAL_PROFILE": "absent"}, "cannot read the Temporal settings"),
        ({"TEMPORAL_TLS_CLIENT_CERT_PATH": "absent.pem"}, "absent.pem"),
    ],
    ids=["attributes", "namespace", "unreachable", "profile", "certificate"],
)
def test_a_fault_names_its_remedy(iterion, env, remedy):
    iterion.write("where.bot", WHERE)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = str(closed.getsockname()[1])
        env = {name: value.replace("CLOSED", port) for name, value in env.items()}
        result = iterion("run", "where.bot", "--json", env=env)
    assert result.code != 0
    assert remedy in result.json["error"]


def test_up_and_worker_each_belong_to_one_mode(iterion):
    assert "iterion worker" in iterion("up").stderr
    assert "iterion up" in iterion("worker", env={"TEMPORAL_ADDRESS": None}).stderr


def test_a_worker_refuses_a_namespace_that_cannot_run_bots(iterion):
    result = iterion("worker", env={"TEMPORAL_NAMESPACE": "default"})
    assert result.code == 1
    assert "search-attribute create" in result.stderr


def write_certificate(path):
    """A self-signed certificate for temporal.test, with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=temporal.test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("temporal.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path.write_bytes(certificate.public_bytes(pem))
    path.with_suffix(".key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )


async def test_a_profile_s_tls_and_api_key_reach_the_server(iterion, start_worker, tmp_path):
    certificate = tmp_path / "server.pem"
    write_certificate(certificate)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    context.set_alpn_protocols(["h2"])
    server = iterion.env.pop("TEMPORAL_ADDRESS").split(":")
    openings = []

    async def copy(reader, writer, seen):
        while data := await reader.read(65536):
            seen += data
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        server_reader, server_writer = await asyncio.open_connection(*server)
        openings.append(sent := bytearray())
        both = copy(reader, server_writer, sent), copy(server_reader, writer, bytearray())
        await asyncio.gather(*both, return_exceptions=True)

    proxy = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    iterion.env["TEMPORAL_CONFIG_FILE"] = iterion.write(
        "temporal.toml",
        f"""
        [profile.default]
        address = "127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        api_key = "key-of-the-profile"

        [profile.default.tls]
        server_name = "temporal.test"
        server_ca_cert_path = "{certificate}"
        """,
    )
    iterion.write("where.bot", WHERE)
    await asyncio.to_thread(start_worker)
    assert (await asyncio.to_thread(iterion.json, "run", "where.bot"))["status"] == "finished"
    proxy.close()

    # HTTP/2 compresses its headers.
    header = HuffmanEncoder(REQUEST_CODES, REQUEST_CODES_LENGTH).encode(
        b"Bearer key-of-the-profile"
    )
    assert len(openings) >= 2
    assert all(header in sent for sent in openings)
