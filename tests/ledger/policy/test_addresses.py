from ipaddress import ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quota_ledger.policy.addresses import ClientAddresses, address_key

ADDRESSES = ClientAddresses([ip_network("10.0.0.0/8"), ip_network("fd00::/8")])
PROXY = "10.0.0.1"


@pytest.mark.parametrize(
    ("peer", "forwarded_for", "key"),
    [
        pytest.param(
            "203.0.113.7", "198.51.100.9", "203.0.113.7", id="an untrusted peer's header is ignored"
        ),
        pytest.param(
            PROXY, "198.51.100.9, 203.0.113.7", "203.0.113.7", id="what the client wrote is ignored"
        ),
        pytest.param(PROXY, "203.0.113.7, 10.0.0.2,10.0.0.3", "203.0.113.7", id="several proxies"),
        (PROXY, "203.0.113.7:5123", "203.0.113.7"),
        (PROXY, "[2001:DB8::1]:443", "2001:db8::/64"),
        (PROXY, "2001:db8:0:1:ffff::2", "2001:db8:0:1::/64"),
        (PROXY, "fe80::1%eth0", "fe80::/64"),
        ("::ffff:10.0.0.1", "::ffff:203.0.113.7", "203.0.113.7"),
        ("fd00::1", "203.0.113.7", "203.0.113.7"),
        (PROXY, "junk", PROXY),
        (PROXY, "203.0.113.7, junk", PROXY),
        (PROXY, "203.0.113.7,", PROXY),
        (PROXY, "10.0.0.9", "10.0.0.9"),
        (PROXY, None, PROXY),
        (None, "203.0.113.7", "unknown"),
        ("testclient", None, "unknown"),
    ],
)
def test_the_client_is_the_nearest_hop_that_is_not_trusted(peer, forwarded_for, key):
    assert ADDRESSES.key(peer, forwarded_for) == key


def test_a_unix_socket_is_trusted_where_loopback_is():
    assert ClientAddresses([ip_network("127.0.0.1")]).key(None, "203.0.113.7") == "203.0.113.7"


hops = st.text(max_size=20) | st.text("0123456789.:[]%af/ ", max_size=24) | st.ip_addresses().map(str)
headers = st.lists(hops).map(",".join)


@settings(derandomize=True, database=None, max_examples=300)
@given(headers)
def test_nothing_that_a_client_writes_changes_its_key(forged):
    assert ADDRESSES.key("203.0.113.7", forged) == "203.0.113.7"
    assert ADDRESSES.key(PROXY, forged + ", 203.0.113.7") == "203.0.113.7"


@settings(derandomize=True, database=None, max_examples=300)
@given(headers)
def test_any_header_gives_an_address_in_one_spelling(header):
    key = ADDRESSES.key(PROXY, header)

    assert address_key(key) == key
