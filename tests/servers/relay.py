"""As much of Pub/Sub as the runner uses, for machines without Google's emulator.

It takes topics, push subscriptions and messages over gRPC, and pushes over HTTP until each
message is acknowledged.
"""

import base64
import itertools
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import grpc
import requests
from google.protobuf.empty_pb2 import Empty
from google.pubsub_v1 import types

ACKNOWLEDGED = {102, 200, 201, 202, 204}
PUSHES_IN_FLIGHT = 4
REDELIVERY_SECONDS = 0.5


class Relay:
    def __init__(self):
        self._topics = set()
        self._subscriptions = {}
        self._pushers = defaultdict(lambda: ThreadPoolExecutor(PUSHES_IN_FLIGHT))
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        # Asked after each publish has landed.
        self.loses_reply = lambda: False
        self._server = grpc.server(ThreadPoolExecutor(4))
        self._serve("Publisher", "CreateTopic", types.Topic, self._create_topic)
        self._serve("Publisher", "Publish", types.PublishRequest, self._publish)
        self._serve("Subscriber", "CreateSubscription", types.Subscription, self._subscribe)
        self._serve(
            "Subscriber", "DeleteSubscription", types.DeleteSubscriptionRequest, self._unsubscribe
        )
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(grace=None).wait()
        self._subscriptions.clear()
        for pushers in self._pushers.values():
            pushers.shutdown(cancel_futures=True)

    def _serve(self, service, method, request_type, answer):
        def locked(request, context):
            with self._lock:
                return answer(request_type.deserialize(request), context)

        methods = {method: grpc.unary_unary_rpc_method_handler(locked)}
        handler = grpc.method_handlers_generic_handler(f"google.pubsub.v1.{service}", methods)
        self._server.add_generic_rpc_handlers([handler])

    def _create_topic(self, topic, _):
        self._topics.add(topic.name)
        return types.Topic.serialize(topic)

    def _subscribe(self, subscription, _):
        self._subscriptions[subscription.name] = subscription
        return types.Subscription.serialize(subscription)

    def _unsubscribe(self, request, _):
        del self._subscriptions[request.subscription]
        return Empty().SerializeToString()

    def _publish(self, request, context):
        if request.topic not in self._topics:
            context.abort(grpc.StatusCode.NOT_FOUND, "Topic not found")
        messages = [
            {
                "data": base64.b64encode(message.data).decode(),
                "attributes": dict(message.attributes),
                "messageId": str(next(self._ids)),
                "publishTime": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            }
            for message in request.messages
        ]
        for message, subscription in itertools.product(messages, self._subscriptions.values()):
            if subscription.topic == request.topic:
                self._pushers[subscription.name].submit(self._push, subscription, message)
        if self.loses_reply():
            context.abort(grpc.StatusCode.UNAVAILABLE, "Connection reset")
        ids = [message["messageId"] for message in messages]
        return types.PublishResponse.serialize(types.PublishResponse(message_ids=ids))

    def _push(self, subscription, message):
        body = {"message": message, "subscription": subscription.name}
        endpoint = subscription.push_config.push_endpoint
        while subscription.name in self._subscriptions:
            with suppress(requests.RequestException):
                reply = requests.post(
                    endpoint, json=body, timeout=subscription.ack_deadline_seconds or 10
                )
                if reply.status_code in ACKNOWLEDGED:
                    return
            time.sleep(REDELIVERY_SECONDS)
