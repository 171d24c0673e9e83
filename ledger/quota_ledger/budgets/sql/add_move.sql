-- Adds to a counter's move in a list that has one move per counter. Pure.
CREATE FUNCTION quota.add_move(
    p_moves bigint[], p_counter bigint, p_used bigint, p_held bigint, p_least_used bigint DEFAULT NULL
) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    FOR i IN 1 .. cardinality(p_moves) / 3 LOOP
        CONTINUE WHEN p_moves[i][1] <> p_counter;
        p_moves[i][2] := greatest(p_moves[i][2] + p_used, p_least_used);
        p_moves[i][3] := p_moves[i][3] + p_held;
        RETURN p_moves;
    END LOOP;
    RETURN p_moves || ARRAY[[p_counter, greatest(p_used, p_least_used), p_held]];
END $$;
