"""What gunicorn loads. The gate is used before the workers are forked, as a warm-up would."""

import os

from django.core.handlers.wsgi import WSGIHandler

from quota_ledger import BlockingGate, Ledger
from quota_ledger.django import quota_middleware
from tests.ledger.gate.adapters.applications import IDENTIFY, django_site, flask_app, view

gate = BlockingGate(Ledger(os.environ["DATABASE_URL"], redis_url=os.environ["REDIS_URL"], timeout=20))
gate.admit(method="GET", path="/health", ip=None)

flask = flask_app(gate)
(site := django_site(quota_middleware(gate, identify=IDENTIFY), view)).__enter__()
django = WSGIHandler()
