"""Billing meters for the Stripe stand-in, with the limits that Stripe documents."""

from tests.support.stripe_stand_in import error, page

DAY = 86400


class Meters:
    """One `sum` meter, called `tokens`, on the ledger's test clock."""

    def __init__(self, stand_in, clock):
        self.events = []
        self.formula = "sum"
        self.payload_keys = {"customer_mapping": "stripe_customer_id", "value_settings": "value"}
        self._clock = clock
        stand_in.route("POST", "/v1/billing/meter_events", self._create)
        stand_in.route("GET", "/v1/billing/meters", self._list)
        stand_in.route("GET", "/v1/billing/meters/mtr_1/event_summaries", self._summarise)

    @property
    def values(self):
        return [int(event["payload[value]"]) for event in self.events]

    def _create(self, request):
        event, now = request.params, self._clock.now.timestamp()
        if not now - 35 * DAY <= int(event["timestamp"]) <= now + 300:
            return error(400, "The timestamp is out of range.")
        if len(event["payload[value]"].lstrip("-")) > 15:
            return error(400, "The value has over 15 digits.")
        if any(each["identifier"] == event["identifier"] and now - each["at"] < DAY for each in self.events):
            return error(400, f"An event already exists with identifier {event['identifier']}.")
        self.events.append({**event, "at": now})
        return 200, {"object": "billing.meter_event", "identifier": event["identifier"]}

    def _list(self, request):
        meter = {"id": "mtr_1", "object": "billing.meter", "event_name": "tokens", "event_time_window": None}
        meter |= {setting: {"event_payload_key": key} for setting, key in self.payload_keys.items()}
        return page(request, [{**meter, "default_aggregation": {"formula": self.formula}}])

    def _summarise(self, request):
        start, end = int(request.params["start_time"]), int(request.params["end_time"])
        if start % 60 or end % 60:
            return error(400, "Times must be on whole minutes.")
        total = sum(
            float(event["payload[value]"])
            for event in self.events
            if event["payload[stripe_customer_id]"] == request.params["customer"]
            and start <= int(event["timestamp"]) < end
        )
        return page(
            request, [{"id": "sum_1", "object": "billing.meter_event_summary", "aggregated_value": total}]
        )
