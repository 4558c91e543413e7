"""The Azure SDK, and plain signed HTTP for what the SDK hides."""

import base64
import contextlib
import email.utils
import hmac
from urllib.parse import urlsplit

import pytest
import requests
from azure.core.exceptions import HttpResponseError
from azure.data.tables import TableServiceClient


def service_client(server, **options):
    return TableServiceClient.from_connection_string(server.ready["table"], retry_total=0, **options)


def endpoint(server):
    return f"http://{server.host}:{server.port('table')}"


def entity(row, partition="p", **properties):
    return {"PartitionKey": partition, "RowKey": row, **properties}


def row_keys(table, query_filter=""):
    return [found["RowKey"] for found in table.query_entities(query_filter)]


@contextlib.contextmanager
def refused(status, code):
    with pytest.raises(HttpResponseError) as caught:
        yield caught
    assert (caught.value.status_code, caught.value.response.headers["x-ms-error-code"]) == (status, code)


def failure(response):
    return response.status_code, response.json()["odata.error"]["code"]


class Rest:
    """`rest("GET", "/Tables")` sends one request, signed with SharedKeyLite."""

    def __init__(self, server):
        self.url = endpoint(server)
        self.key = base64.b64decode(server.key)

    def __call__(self, method, path, headers=None, **options):
        headers = {"x-ms-date": email.utils.formatdate(usegmt=True), "x-ms-version": "2019-02-02"} | (headers or {})

        def sign(request):
            url = urlsplit(request.url)
            component = "".join(f"?{part}" for part in url.query.split("&") if part.startswith("comp="))
            text = f"{headers['x-ms-date']}\n/localhost{url.path}{component}"
            signature = base64.b64encode(hmac.digest(self.key, text.encode(), "sha256")).decode()
            request.headers["Authorization"] = f"SharedKeyLite localhost:{signature}"
            return request

        return requests.request(method, self.url + path, headers=headers, auth=sign, timeout=30, **options)

    def batch(self, *operations):
        """Each operation is the text of a request. Returns the response."""
        parts = "".join(f"--c\r\nContent-Type: application/http\r\n\r\n{text}\r\n" for text in operations)
        body = f"--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n{parts}--c--\r\n--b--\r\n"
        return self("POST", "/$batch", {"Content-Type": "multipart/mixed; boundary=b"}, data=body.encode())
