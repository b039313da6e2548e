"""Logs, metrics and traces."""

import functools
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from temporalio.client import Plugin
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    PrometheusConfig,
    Runtime,
    TelemetryConfig,
)

from .errors import BadInput, IterionError

_TRACE_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


@functools.cache
def silent_runtime() -> Runtime:
    """The SDK's default one logs retries to the standard output, into a command's JSON."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


def worker_runtime(metrics_address: str | None = None) -> Runtime:
    """Also sends this process's log, with the SDK's, to the standard error."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    log = replace(LoggingConfig.default, forwarding=LogForwardingConfig(logging.getLogger("core")))
    metrics = None
    if metrics_address:
        metrics = PrometheusConfig(
            metrics_address, counters_total_suffix=True, durations_as_seconds=True
        )
    try:
        return Runtime(telemetry=TelemetryConfig(logging=log, metrics=metrics))
    except (ValueError, RuntimeError) as error:
        raise BadInput(
            f"cannot serve metrics on '{metrics_address}': {error}\n"
            "  hint: give a free IP address and port, such as 127.0.0.1:9464"
        ) from error


@contextmanager
def tracing() -> Iterator[list[Plugin]]:
    """The client plugins that export traces, if OpenTelemetry's variables name a collector."""
    if not any(map(os.environ.get, _TRACE_ENDPOINTS)):
        yield []
        return
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from temporalio.contrib.opentelemetry import OpenTelemetryPlugin, create_tracer_provider
    except ImportError as error:
        raise IterionError(
            f"an OpenTelemetry endpoint is set, but {error.name} is not installed\n"
            "  hint: pip install 'iterion-temporal[otel]'"
        ) from error
    name = os.environ.get("OTEL_SERVICE_NAME") or "iterion-worker"
    provider = create_tracer_provider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield [OpenTelemetryPlugin(add_temporal_spans=True)]
    finally:
        provider.shutdown()
