"""The bus on Pub/Sub topics."""

from collections.abc import Sequence

# The generated client sends a batch at once and waits for it. The handwritten one batches on
# a timer in background threads, which get no CPU once a function has answered.
from google.pubsub_v1 import PublisherClient, PubsubMessage

from compiler.settings import Cloud
from runner.gcp.access import REQUEST_SECONDS, RETRY, calling, credentials
from runner.gcp.names import topic_name
from runner.ports import Envelope, Topic

# Pub/Sub's limit on the messages of one request.
BATCH = 1000


class PubSubBus:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._client = PublisherClient(credentials=credentials("PUBSUB_EMULATOR_HOST"))

    def publish(self, topic: Topic, envelopes: Sequence[Envelope]) -> list[str]:
        path = f"projects/{self._cloud.project}/topics/{topic_name(self._cloud, topic)}"
        messages = [PubsubMessage(data=data, attributes=dict(tags)) for data, tags in envelopes]
        ids: list[str] = []
        with calling(
            "Pub/Sub",
            denied=f"Ask for roles/pubsub.publisher on {path}.",
            missing=f"The topic {path} does not exist. Deploy this environment with "
            "`terraform apply`, or correct its `cloud` in sqlxflow.yaml.",
        ):
            for start in range(0, len(messages), BATCH):
                ids += self._client.publish(
                    topic=path,
                    messages=messages[start : start + BATCH],
                    timeout=REQUEST_SECONDS,
                    retry=RETRY,
                ).message_ids
        return ids
