from django.urls import path

from agentdesk.api import otlp
from agentdesk.api.root import api
from agentdesk.web import (
    auditing,
    catalogue,
    deciding,
    erasing,
    errors,
    halting,
    health,
    overview,
    receipts,
    replaying,
    running,
    signin,
    tokens,
)
from approvals import views as approvals
from traces.views import compare, runs, search, transfer

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("login/", signin.SignIn.as_view(), name="login"),
    path("logout/", signin.sign_out, name="logout"),
    path("approvals/", approvals.inbox, name="inbox"),
    path("approvals/count/", approvals.waiting_count, name="waiting_count"),
    path("approvals/<slug:request_id>/", approvals.request_card, name="request"),
    path("approvals/<slug:request_id>/decide/", deciding.decide, name="decide"),
    path("approvals/<slug:request_id>/try/", deciding.try_edit, name="try_edit"),
    path("approvals/<slug:request_id>/help/", deciding.give_help, name="help"),
    path("calls/<slug:call_id>/", approvals.call_card, name="call"),
    path("calls/<slug:call_id>/settle/", deciding.settle, name="settle"),
    path("runs/", search.run_list, name="runs"),
    path("runs/import/", transfer.import_runs, name="import_runs"),
    path("runs/export/", transfer.export_runs, name="export_runs"),
    path("runs/new/", running.start, name="start_run"),
    path("runs/<slug:run_id>/", runs.run_page, name="run"),
    path("runs/<slug:run_id>/summary/", runs.run_summary, name="run_summary"),
    path("runs/<slug:run_id>/steps/", runs.run_steps, name="run_steps"),
    path("runs/<slug:run_id>/steps/<int:position>/", runs.step_in_full, name="step"),
    path("runs/<slug:run_id>/steps/<int:position>/download/", runs.download, name="download"),
    path("runs/<slug:run_id>/steps/<int:position>/sent/", runs.sent_to_model, name="sent"),
    path("runs/<slug:run_id>/matches/", runs.run_matches, name="run_matches"),
    path("runs/<slug:run_id>/compare/", compare.comparison, name="compare"),
    path("runs/<slug:run_id>/replay/", replaying.replay, name="replay"),
    path("runs/<slug:run_id>/review/", runs.review, name="review_run"),
    path("runs/<slug:run_id>/message/", running.send_message, name="send_message"),
    path("runs/<slug:run_id>/cancel/", running.cancel, name="cancel_run"),
    path("runs/<slug:run_id>/erase/", erasing.erase, name="erase"),
    path("tools/", catalogue.tool_list, name="tools"),
    path("tools/<str:name>/", catalogue.tool_page, name="tool"),
    path("audit/", auditing.audit_log, name="audit"),
    path("audit/executions/", auditing.executions, name="executions"),
    path("audit/reconciliation/", auditing.reconciliation, name="reconciliation"),
    path("audit/download/", auditing.download, name="audit_download"),
    path("audit/key/", auditing.public_key, name="audit_key"),
    path("audit/receipts/<slug:run_id>/<slug:call_id>/", receipts.receipt, name="receipt"),
    path("halt/", halting.halt, name="halt"),
    path("tokens/", tokens.tokens, name="tokens"),
    path("tokens/<slug:token_id>/revoke/", tokens.revoke, name="revoke_token"),
    path("healthz", health.healthz),
    path("v1/traces", otlp.receive_traces),
    path("api/v1/", api.urls),
]

handler400 = errors.bad_request
handler404 = errors.not_found
handler500 = errors.server_error
