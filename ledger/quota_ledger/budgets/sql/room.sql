-- How much more fits in a slot; NULL if unlimited. A downgrade can leave a slot over its size.
CREATE FUNCTION quota.room(p_slot quota.counters) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_slot.size IS NOT NULL
        THEN greatest(p_slot.size - p_slot.revoked - p_slot.used - p_slot.held, 0) END
$$;
