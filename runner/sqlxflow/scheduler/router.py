"""The one way into the scheduler: a delivery on a topic. Deployed or local, this is what runs."""

import logging

from sqlxflow.messages import (
    ActionFinished,
    GapFound,
    Rejected,
    RunFinished,
    WatchJobs,
    WorkflowLate,
)
from sqlxflow.ports import Delivery, Topic
from sqlxflow.scheduler import deliveries, watcher
from sqlxflow.scheduler.context import Context, log
from sqlxflow.scheduler.deliveries import Dispatch, FanOut, Parsed, Repeated
from sqlxflow.scheduler.events import handler as events
from sqlxflow.scheduler.triggers.notifications import Ignored
from sqlxflow.state.records import Reply


def handle(context: Context, topic: Topic, delivery: Delivery) -> None:
    """Return once the message may be acknowledged. Any exception asks for a redelivery."""
    reply: Reply | None
    try:
        reply = _route(context, deliveries.parse(topic, delivery, context.own_account), delivery)
    except Ignored as reason:
        log(logging.INFO, str(reason), event="ignored", message_id=delivery.message_id)
        reply = Reply(note=str(reason))
    except Rejected as cause:
        log(logging.ERROR, str(cause), event="rejected", message_id=delivery.message_id)
        reply = Reply(rejection=str(cause))
    if reply:
        context.state.add_reply(delivery.message_id, reply)


def _route(context: Context, message: Parsed, delivery: Delivery) -> Reply | None:
    """The runner's own messages get no reply.

    Each function starts sooner without the two large handlers, unless it is theirs.
    """
    match message:
        case Dispatch():
            from sqlxflow.scheduler.actions.handler import run_action

            run_action(context, message, delivery.message_id)
        case WatchJobs():
            watcher.watch(context, message, delivery.message_id)
        case ActionFinished():
            events.action_finished(context, message, delivery.message_id)
        case Repeated():
            events.repeated(context, message.event, delivery.message_id)
        case FanOut():
            events.fan_out(context, message, delivery.message_id)
        case RunFinished():
            events.run_finished(context, message)
        case WorkflowLate() | GapFound():
            pass
        case _:
            from sqlxflow.scheduler.triggers.handler import trigger

            return trigger(context, message, delivery)
    return None
