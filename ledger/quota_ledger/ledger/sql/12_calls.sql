-- Changing an account. The ways in are `call`, and `call_batch` in the next file. Both come to `dispatch`.
-- Plans are made once per connection, perhaps while the tables are empty, so every way in holds them to indexes.

-- Where an account's calls start from: the account as it stands under its lock, and what has been read ahead.
CREATE TYPE quota.start AS (
    now timestamptz,
    account quota.account,
    is_open boolean,
    reservations quota.reservations[],  -- one for each call
    work quota.work
);

-- One account's calls, in order. The answer is NULL, with no call made, if the lock was not free within p_wait_ms or
-- if the account is still behind after one step. Either way the client tries again.
CREATE FUNCTION quota.call(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    c_least_to_read_ahead CONSTANT integer := 4;
    v_settings quota.settings := quota.begin_writing();
    v_outcome record;
BEGIN
    IF NOT quota.lock(p_account, 'exclusive', p_wait_ms, v_settings.distributed) THEN
        RETURN NULL;
    ELSIF jsonb_array_length(p_calls) >= c_least_to_read_ahead THEN
        RETURN (quota.dispatch_all(
            v_settings, jsonb_build_array(jsonb_build_object('account', p_account, 'calls', p_calls))))[1];
    END IF;
    v_outcome := quota.dispatch(v_settings, quota.start(v_settings, p_account), p_calls);
    PERFORM quota.store(v_outcome.writes, p_account);
    RETURN v_outcome.answers;
END $$;

-- Makes the transaction fit to write the ledger, and gives the settings that its calls will follow.
CREATE FUNCTION quota.begin_writing() RETURNS quota.settings
LANGUAGE plpgsql AS $$
BEGIN
    -- Any stricter level would go on reading from a snapshot older than the account's lock.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING MESSAGE = format(
            'the ledger needs a READ COMMITTED transaction, not %s', upper(current_setting('transaction_isolation')));
    END IF;
    PERFORM quota.make_durable();
    RETURN (SELECT s FROM quota.settings s);
END $$;

-- NULL if it is not open.
CREATE FUNCTION quota.read_account(p_account text, p_sharded boolean) RETURNS quota.account
LANGUAGE plpgsql AS $$
BEGIN
    IF p_sharded THEN
        RETURN (quota.read_from_shard(ARRAY[p_account]))[1];
    END IF;
    RETURN (SELECT a FROM quota.account a WHERE account = p_account);
END $$;

-- Reads an account and catches it up. NULL if it is still behind after one step. Locks: the caller holds it.
CREATE FUNCTION quota.start(p_settings quota.settings, p_account text) RETURNS quota.start
LANGUAGE plpgsql AS $$
DECLARE
    v_account quota.account;
    v_start quota.start;
BEGIN
    v_account := quota.read_account(p_account, p_settings.distributed);
    v_start.is_open := v_account.account IS NOT NULL;
    v_start.now := quota.time_for(v_account, p_settings);
    IF NOT v_start.is_open THEN
        v_account := quota.new_account(p_account, p_settings, v_start.now);
    ELSIF quota.is_behind(v_account, p_settings.policy_version, v_start.now) THEN
        v_account := quota.catch_up(v_account, p_settings.policy_version, v_start.now);
        IF quota.is_behind(v_account, p_settings.policy_version, v_start.now) THEN
            RETURN NULL;
        END IF;
    END IF;
    v_start.account := v_account;
    RETURN v_start;
END $$;

-- Every change to an account comes through here: answers its calls in order from one working set. The caller
-- stores the writes. With no start, it makes no call, and `answers` is NULL.
CREATE FUNCTION quota.dispatch(
    p_settings quota.settings, p_start quota.start, p_calls jsonb, OUT answers json, OUT writes quota.writes
)
LANGUAGE plpgsql AS $$
DECLARE
    v_account quota.account := p_start.account;
    v_is_open boolean := p_start.is_open;
    v_now timestamptz := p_start.now;
    v_work quota.work := p_start.work;
    v_read_ahead quota.reservations[] := p_start.reservations;
    v_reservation quota.reservations;
    v_call jsonb;
    v_is_on_reservation boolean;
    v_made quota.reservations[];
    v_changed quota.reservations[];
    v_entries quota.entry[];
    v_unstored_ids text[];  -- of those reservations
    v_entry quota.entry;
    v_step record;
    v_answer json;
    v_answers json[] := '{}';
BEGIN
    IF v_now IS NULL THEN
        RETURN;
    END IF;
    FOR i IN 0 .. jsonb_array_length(p_calls) - 1 LOOP
        v_call := p_calls -> i;
        v_is_on_reservation := v_call ->> 'op' IN ('reserve', 'charge', 'commit', 'release', 'extend', 'refund');
        -- A call that will read the tables needs them up to date.
        IF NOT v_is_on_reservation OR v_call ->> 'id' = ANY (v_unstored_ids) OR quota.is_large(v_work) THEN
            IF v_is_on_reservation AND NOT quota.is_large(v_work) THEN  -- it reads only its reservation
                PERFORM quota.store(
                    quota.writes(made => v_made, changed => v_changed, entries => v_entries), v_account.account);
            ELSE
                PERFORM quota.post(v_work, v_account, v_made, v_changed, v_entries);
                v_work := NULL;
            END IF;
            v_made := NULL;
            v_changed := NULL;
            v_entries := NULL;
            v_unstored_ids := NULL;
            v_read_ahead := NULL;
        END IF;

        v_answer := CASE WHEN NOT v_is_open THEN quota.answer_if_closed(v_account.account, v_call, p_settings) END;
        IF v_answer IS NOT NULL THEN
            v_answer := CASE WHEN v_is_on_reservation THEN quota.dated(v_answer, NULL, v_now) ELSE v_answer END;
        ELSIF v_is_on_reservation THEN
            IF v_read_ahead IS NULL THEN
                SELECT * INTO v_reservation FROM quota.reservations
                 WHERE account = v_account.account AND id = v_call ->> 'id';
            ELSE
                v_reservation := v_read_ahead[i + 1];
            END IF;
            v_step := quota.on_reservation(v_work, v_reservation, v_account, v_call, v_now);
            v_work := v_step.work;
            v_answer := v_step.answer;
            IF v_step.is_changed THEN
                v_unstored_ids := v_unstored_ids || (v_call ->> 'id');
                FOREACH v_entry IN ARRAY coalesce(v_work.entries, '{}') LOOP
                    v_entries := v_entries || v_entry;
                END LOOP;
                v_work.entries := NULL;
                IF v_reservation.id IS NULL THEN
                    v_made := v_made || v_step.reservation;
                ELSE
                    v_changed := v_changed || v_step.reservation;
                END IF;
            END IF;
        ELSE
            v_answer := quota.on_account(v_account, v_call, v_now);
            v_is_open := CASE v_call ->> 'op' WHEN 'erase' THEN false
                WHEN 'import' THEN v_is_open OR v_answer -> 'refused' IS NULL ELSE v_is_open END;
            IF v_call ->> 'op' IN ('set_account', 'set_cap', 'delete_cap', 'import') THEN
                v_account := coalesce(quota.read_account(v_account.account, p_settings.distributed), v_account);
            END IF;
        END IF;
        v_answers := v_answers || v_answer;

        -- A call that changes nothing opens no account either.
        IF NOT v_is_open AND v_answer -> 'refused' IS NULL AND v_answer ->> 'replayed' IS DISTINCT FROM 'true'
            AND v_call ->> 'op' <> 'erase'
        THEN
            v_is_open := true;
            v_account.rollover_due_at := quota.schedule_rollover(v_account, v_now);
            PERFORM quota.save_account(v_account, v_now);
            IF v_account.rollover_due_at IS NOT NULL THEN  -- that opened counters behind the working set's back
                PERFORM quota.post(v_work, v_account);
                v_work := NULL;
            END IF;
        END IF;
    END LOOP;
    writes := quota.writes(quota.finish(v_work, v_account), v_made, v_changed, v_entries);
    answers := to_json(v_answers);
END $$;

CREATE FUNCTION quota.on_reservation(
    INOUT work quota.work, INOUT reservation quota.reservations,
    p_account quota.account, p_call jsonb, p_now timestamptz, OUT answer json, OUT is_changed boolean
)
LANGUAGE plpgsql AS $$
DECLARE
    v_op text := p_call ->> 'op';
    v_step record;
BEGIN
    CASE
        WHEN v_op IN ('reserve', 'charge') THEN v_step := quota.debit(work, reservation, p_account, p_call, p_now);
        WHEN v_op = 'release' THEN v_step := quota.release(work, reservation, p_account, p_call, p_now);
        WHEN reservation.id IS NULL THEN
            answer := quota.unknown_reservation(p_call ->> 'id');
            RETURN;
        WHEN v_op = 'commit' THEN v_step := quota.commit(work, reservation, p_account, p_call, p_now);
        WHEN v_op = 'extend' THEN v_step := quota.extend(work, reservation, p_account, p_call, p_now);
        WHEN v_op = 'refund' THEN v_step := quota.refund(work, reservation, p_account, p_call, p_now);
    END CASE;

    reservation := v_step.reservation;
    is_changed := v_step.refusal IS NULL AND NOT v_step.replayed;
    IF v_step.refusal IS NULL THEN
        work := quota.focus_on(v_step.work, p_account, reservation, p_now);
        answer := quota.reservation_json(reservation, work.slots, p_account, p_call, v_step.replayed);
    ELSE
        work := v_step.work;
        answer := quota.dated(v_step.refusal, p_account.plan, p_now);
    END IF;
END $$;

CREATE FUNCTION quota.on_account(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    IF p_call ->> 'op' IN ('revoke', 'adjust', 'set_account') THEN
        PERFORM quota.note_high_balances(p_account, p_now);
    END IF;
    CASE p_call ->> 'op'
        WHEN 'grant' THEN RETURN quota.give_grant(p_account, p_call, p_now);
        WHEN 'revoke' THEN RETURN quota.revoke_grant(p_account, p_call, p_now);
        WHEN 'adjust' THEN RETURN quota.adjust(p_account, p_call, p_now);
        WHEN 'set_item' THEN RETURN quota.set_item(p_account, p_call, p_now);
        WHEN 'set_cap' THEN RETURN quota.set_cap(p_account, p_call, p_now);
        WHEN 'delete_cap' THEN RETURN quota.delete_cap(p_account, p_call, p_now);
        WHEN 'set_account' THEN RETURN quota.set_account(p_account, p_call, p_now);
        WHEN 'import' THEN RETURN quota.import_account(p_account, p_call, p_now);
        WHEN 'erase' THEN RETURN quota.close_account(p_account, p_now);
        WHEN 'catch_up' THEN
            -- Its caller takes the journal before this time to be final.
            INSERT INTO quota.account_details (account, sealed_at) VALUES (p_account.account, p_now)
            ON CONFLICT (account) DO UPDATE SET sealed_at = excluded.sealed_at;
            RETURN to_json(p_now);
    END CASE;
END $$;
