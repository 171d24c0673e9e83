-- The seed keeps these keys apart from an application's own locks on the same ids.
CREATE FUNCTION quota.lock_key(p_account text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended(p_account, 487196062817)
$$;
