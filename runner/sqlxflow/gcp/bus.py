"""The bus on Pub/Sub topics: publishing messages, and reading the pushes that deliver them."""

import re
import secrets
import time
from collections.abc import Sequence
from datetime import datetime

import msgspec

# The generated client sends a batch at once and waits for it. The handwritten one batches on
# a timer in background threads, which get no CPU once a function has answered.
from google.pubsub_v1 import PublisherClient, PubsubMessage

from sqlxflow.compiler.settings import Cloud
from sqlxflow.gcp.access import LIMITS, calling, credentials
from sqlxflow.gcp.names import NOT_DEPLOYED, topic_name
from sqlxflow.ports import Delivery, Envelope, Topic

# Pub/Sub's limit on the messages of one request.
BATCH = 1000
# When a reply is lost the client publishes again, and Pub/Sub gives the copy a new id and time.
# That would be a second start or retry, so our messages bring their own id, which holds the time.
STAMP = "sqlxflow_id"
_STAMPED = re.compile(r"([0-9]{13})-[0-9a-f]{16}")


class PubSubBus:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._client = PublisherClient(credentials=credentials("PUBSUB_EMULATOR_HOST"))

    def publish(self, topic: Topic, envelopes: Sequence[Envelope]) -> list[str]:
        path = f"projects/{self._cloud.project}/topics/{topic_name(self._cloud, topic)}"
        ids = [f"{time.time_ns() // 10**6}-{secrets.token_hex(8)}" for _ in envelopes]
        messages = [
            PubsubMessage(data=data, attributes={**attributes, STAMP: message_id})
            for (data, attributes), message_id in zip(envelopes, ids, strict=True)
        ]
        with calling(
            "Pub/Sub",
            denied=f"Ask for roles/pubsub.publisher on {path}.",
            missing=f"The topic {path} does not exist. {NOT_DEPLOYED}",
        ):
            for start in range(0, len(messages), BATCH):
                batch = messages[start : start + BATCH]
                self._client.publish(topic=path, messages=batch, **LIMITS)
        return ids


class _PushedMessage(msgspec.Struct, rename="camel"):
    message_id: str
    publish_time: datetime
    data: bytes = b""
    attributes: dict[str, str] | None = None


class _Push(msgspec.Struct):
    message: _PushedMessage


def read_push(body: bytes) -> Delivery:
    message = msgspec.json.decode(body, type=_Push).message
    attributes = message.attributes or {}
    if stamp := _STAMPED.fullmatch(attributes.pop(STAMP, "")):
        return Delivery(message.data, attributes, stamp[0], int(stamp[1]) / 1000)
    return Delivery(message.data, attributes, message.message_id, message.publish_time.timestamp())
