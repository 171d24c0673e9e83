-- A refusal is an answer, because RAISE would abort the other calls of the batch.
CREATE FUNCTION quota.refusal(p_code text, p_detail text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT json_build_object('refused', p_code, 'detail', p_detail)
$$;
