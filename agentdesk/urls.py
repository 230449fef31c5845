"""Every address of the desk. The pages come in the order of the sidebar."""

from django.urls import path

from agentdesk.api import otlp
from agentdesk.api.root import api
from agentdesk.web import advisers, errors, health, overview, signin, tools
from agentdesk.web.approvals import card, inbox
from agentdesk.web.audit import log, receipts
from agentdesk.web.experiments import case_pages, experiment_pages, suite_pages
from agentdesk.web.once import once
from agentdesk.web.runs import (
    comparison,
    erasure,
    files,
    replay,
    run_list,
    run_page,
    session,
    start,
    tree,
)
from agentdesk.web.settings import notifications, people, tokens

urlpatterns = [
    path("login/", signin.SignIn.as_view(), name="login"),
    path("login/sso/", signin.through_provider, name="sso"),
    path("logout/", signin.sign_out, name="logout"),
    path("", overview.overview, name="overview"),
    path("queue/", overview.queue, name="queue"),
    path("halt/", once(overview.halt), name="halt"),
    path("approvals/", inbox.inbox, name="inbox"),
    path("approvals/count/", inbox.waiting_count, name="waiting_count"),
    path("approvals/confirm/", once(inbox.confirm_many), name="confirm_many"),
    path("grants/", inbox.grant_list, name="grants"),
    path("approvals/<slug:request_id>/", card.show, name="request"),
    path("approvals/<slug:request_id>/decide/", card.decide, name="decide"),
    path("approvals/<slug:request_id>/try/", card.try_edit, name="try_edit"),
    path("approvals/<slug:request_id>/help/", card.give_help, name="help"),
    path("calls/<slug:call_id>/", card.show, name="call"),
    path("calls/<slug:call_id>/settle/", card.settle, name="settle"),
    path("calls/<slug:call_id>/company/", card.company, name="company"),
    path("runs/", run_list.run_list, name="runs"),
    path("runs/import/", once(files.import_runs), name="import_runs"),
    path("runs/export/", files.export_runs, name="export_runs"),
    path("runs/retry/", once(run_list.retry_found), name="retry_runs"),
    path("runs/new/", once(start.start), name="start_run"),
    path("runs/<slug:run_id>/", run_page.run_page, name="run"),
    path("runs/<slug:run_id>/message/", once(run_page.send_message), name="send_message"),
    path("runs/<slug:run_id>/retry/", once(run_page.retry), name="retry_run"),
    path("runs/<slug:run_id>/cancel/", run_page.cancel, name="cancel_run"),
    path("runs/<slug:run_id>/review/", once(run_page.review), name="review_run"),
    path("runs/<slug:run_id>/summary/", run_page.run_summary, name="run_summary"),
    path("runs/<slug:run_id>/matches/", run_page.run_matches, name="run_matches"),
    path("runs/<slug:run_id>/steps/", run_page.run_steps, name="run_steps"),
    path("runs/<slug:run_id>/steps/<slug:place>/", run_page.step_in_full, name="step"),
    path("runs/<slug:run_id>/steps/<slug:place>/download/", run_page.download, name="download"),
    path("runs/<slug:run_id>/steps/<slug:place>/sent/", run_page.sent_to_model, name="sent"),
    path("runs/<slug:run_id>/spans/", tree.fragment, name="tree"),
    path("runs/<slug:run_id>/spans/<slug:span_id>/download/", tree.download, name="span_download"),
    path("runs/<slug:run_id>/session/", session.session, name="session"),
    path("runs/<slug:run_id>/compare/", comparison.comparison, name="compare"),
    path("runs/<slug:run_id>/replay/", once(replay.replay), name="replay"),
    path("runs/<slug:run_id>/erase/", erasure.erase, name="erase"),
    path("suites/", suite_pages.suite_list, name="suites"),
    path("suites/<slug:name>/", suite_pages.suite_page, name="suite"),
    path("suites/<slug:name>/export/", suite_pages.export_suite, name="export_suite"),
    path("suites/<slug:name>/remove/", once(suite_pages.remove_suite), name="remove_suite"),
    path("suites/<slug:name>/try/", once(experiment_pages.start_experiment), name="try_suite"),
    path("cases/from-search/", once(suite_pages.make_suite), name="make_suite"),
    path("cases/from-file/", once(suite_pages.load_suite), name="load_suite"),
    path("cases/from-run/<slug:run_id>/", once(case_pages.add_cases), name="add_cases"),
    path("cases/<slug:case_id>/", once(case_pages.case_page), name="case"),
    path("experiments/<slug:experiment_id>/", experiment_pages.experiment_page, name="experiment"),
    path(
        "experiments/<slug:experiment_id>/cancel/",
        experiment_pages.cancel_experiment,
        name="cancel_experiment",
    ),
    path(
        "experiments/<slug:experiment_id>/compare/<slug:other_id>/",
        experiment_pages.comparison,
        name="compare_experiments",
    ),
    path("tools/", tools.tool_list, name="tools"),
    path("tools/<str:name>/", tools.tool_page, name="tool"),
    path("backtest/", tools.backtest_page, name="backtest"),
    path("advisers/", advisers.adviser_list, name="advisers"),
    path("advisers/<slug:name>/", advisers.adviser_page, name="adviser"),
    path("trials/new/", once(advisers.start_trial), name="start_trial"),
    path("trials/<slug:trial_id>/", advisers.trial_page, name="trial"),
    path("audit/", log.audit_log, name="audit"),
    path("audit/executions/", log.executions, name="executions"),
    path("audit/reconciliation/", log.reconciliation, name="reconciliation"),
    path("audit/download/", log.download, name="audit_download"),
    path("audit/key/", log.public_key, name="audit_key"),
    path("audit/receipts/<slug:run_id>/<slug:call_id>/", receipts.receipt, name="receipt"),
    path("tokens/", once(tokens.token_list), name="tokens"),
    path("tokens/<slug:token_id>/revoke/", tokens.revoke, name="revoke_token"),
    path("settings/password/", once(people.password), name="password"),
    path("settings/people/", once(people.people), name="people"),
    path("settings/people/<str:name>/", once(people.person), name="person"),
    path("settings/notifications/", notifications.outbox, name="outbox"),
    path("healthz", health.healthz),
    path("metrics", health.metrics),
    path("v1/traces", otlp.receive, {"signal": otlp.TRACES}),
    path("v1/logs", otlp.receive, {"signal": otlp.LOGS}),
    path("api/v1/", api.urls),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
