-- The period of kind p_per that contains p_now. Pure.
CREATE FUNCTION quota.period(
    p_per text, p_zone text, p_anchor timestamptz, p_now timestamptz,
    OUT starts_at timestamptz, OUT ends_at timestamptz
)
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    v_months integer;
BEGIN
    IF p_per = 'lifetime' THEN
        starts_at := '-infinity';
        ends_at := 'infinity';
    ELSIF p_per = 'billing_month' THEN
        -- Counted from the anchor each time, so that a short month does not pull the later ones back.
        v_months := 12 * (extract(year FROM p_now) - extract(year FROM p_anchor))
                    + extract(month FROM p_now) - extract(month FROM p_anchor);
        IF p_anchor + make_interval(months => v_months) > p_now THEN
            v_months := v_months - 1;
        END IF;
        starts_at := p_anchor + make_interval(months => v_months);
        ends_at := p_anchor + make_interval(months => v_months + 1);
    ELSE
        -- Not AT TIME ZONE, which reads names such as CET as fixed offsets. Undone on return.
        PERFORM set_config('timezone', p_zone, true);
        starts_at := date_trunc(p_per, p_now);
        IF starts_at > p_now THEN  -- where midnight comes twice, the second one counts
            starts_at := date_trunc(p_per, p_now - interval '3 hours');
        END IF;
        ends_at := starts_at + ('1 ' || p_per)::interval;
        IF p_per <> 'hour' THEN  -- a day that skipped midnight still ends at the next
            ends_at := date_trunc(p_per, ends_at);
        END IF;
    END IF;
END $$;
