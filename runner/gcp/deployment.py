"""The way in to a deployed runner."""

from compiler.settings import Cloud
from runner.gcp.bus import PubSubBus
from runner.gcp.names import bucket_name
from runner.gcp.store import BucketStore
from runner.ports import Bus, Store


def connect(cloud: Cloud) -> tuple[Store, Bus]:
    return BucketStore(cloud.project, bucket_name(cloud)), PubSubBus(cloud)
