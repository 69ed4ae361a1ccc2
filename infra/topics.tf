resource "google_pubsub_topic" "this" {
  for_each = setunion(keys(local.functions), ["dead-letters"])

  project = local.project
  name    = "${local.name}-${each.key}"
  labels  = local.labels

  depends_on = [google_project_service.api]
}

# Our own subscriptions, because Eventarc's cannot be given a dead-letter topic in one step.
resource "google_pubsub_subscription" "push" {
  for_each = local.functions

  project = local.project
  name    = "${local.name}-${each.key}"
  topic   = google_pubsub_topic.this[each.key].id
  labels  = local.labels

  ack_deadline_seconds = 600

  push_config {
    push_endpoint = google_cloudfunctions2_function.this[each.key].service_config[0].uri

    oidc_token {
      service_account_email = google_service_account.this["push"].email
      audience              = google_cloudfunctions2_function.this[each.key].service_config[0].uri
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.this["dead-letters"].id
    max_delivery_attempts = 30
  }

  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_service_iam_member.invoker]
}

# A topic with no subscription keeps nothing.
resource "google_pubsub_subscription" "dead_letters" {
  project = local.project
  name    = "${local.name}-dead-letters"
  topic   = google_pubsub_topic.this["dead-letters"].id
  labels  = local.labels

  expiration_policy {
    ttl = ""
  }
}
