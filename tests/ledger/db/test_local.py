import asyncio
import multiprocessing

from quota_ledger.db.local import PerLoop, PerProcess


def test_a_forked_process_makes_its_own_value():
    local = PerProcess(list)
    local.get().append("the parent's")
    fork = multiprocessing.get_context("fork")
    seen = fork.SimpleQueue()

    child = fork.Process(target=lambda: seen.put((local.pop(), local.get())))
    child.start()
    child.join()

    assert (seen.get(), local.get()) == ((None, []), ["the parent's"])


def test_each_loop_has_its_own_value_which_is_closed_once_when_asked_or_at_the_end():
    numbers, closed = iter(range(9)), []

    async def close(number):
        await asyncio.sleep(0)
        closed.append(number)

    async def use(close_between):
        first = local.get()
        if close_between:
            await asyncio.gather(local.close(), local.close())
        return first, local.get()

    local = PerLoop(lambda: next(numbers), close)

    assert [asyncio.run(use(False)), asyncio.run(use(True))] == [(0, 0), (1, 2)]
    assert (closed, local.values()) == ([0, 1, 2], [])
