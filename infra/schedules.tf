locals {
  ticks = {
    for name, workflow in local.workflows : name => {
      type      = "tick"
      workflow  = name
      schedule  = join(" ", regexall("\\S+", workflow.schedule))
      time_zone = try(coalesce(workflow.time_zone), "UTC")
    } if can(coalesce(workflow.schedule))
  }
}

resource "google_cloud_scheduler_job" "tick" {
  for_each = local.ticks

  project = local.project
  region  = local.region
  # A job's name allows fewer characters than a workflow's.
  name = join("-", [
    local.name, "tick", can(regex("^[\\w-]{1,200}$", each.key)) ? each.key : substr(sha256(each.key), 0, 12),
  ])
  description = "Starts the sqlxflow workflow ${each.key}"

  schedule  = each.value.schedule
  time_zone = each.value.time_zone

  pubsub_target {
    topic_name = google_pubsub_topic.this["triggers"].id
    # A tick's message does not say when it was due. With the schedule, the runner can tell.
    data = base64encode(jsonencode(each.value))
  }

  retry_config {
    retry_count = 5
  }

  depends_on = [google_pubsub_subscription.push]
}

resource "google_cloud_scheduler_job" "sweep" {
  project   = local.project
  region    = local.region
  name      = "${local.name}-sweep"
  schedule  = "* * * * *"
  time_zone = "UTC"

  pubsub_target {
    topic_name = google_pubsub_topic.this["triggers"].id
    data       = base64encode(jsonencode({ type = "sweep" }))
  }

  depends_on = [google_pubsub_subscription.push]
}
