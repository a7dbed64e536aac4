"""Proxies and private certificate authorities, by the usual variables."""

from dataclasses import replace

import pytest


def ask(project, network, exits=(0,), **variables):
    project.configure(network.base_url, '[agents.a]\ndescription = "Answers."\nsystem_message = ""')
    project.env.update({name: str(value) for name, value in variables.items()})
    return project.result("run", "go", exits=exits)


def test_an_unknown_authority_is_refused_with_advice(project, private_network):
    assert "SSL_CERT_FILE" in ask(project, private_network, exits=(1,))["error"]


def test_an_authority_is_trusted_from_a_file(project, private_network):
    assert ask(project, private_network, SSL_CERT_FILE=private_network.authority)["result"] == "fine"


def test_an_authority_is_trusted_from_a_folder(project, private_network):
    assert ask(project, private_network, SSL_CERT_DIR=private_network.authority.parent)["result"] == "fine"


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
@pytest.mark.parametrize(("host", "is_used"), [("model.test", True), ("127.0.0.1", False)])
def test_a_proxy_is_used_except_for_this_machine(project, private_network, variable, host, is_used):
    # The proxy leads to the model whatever name it is given.
    network = replace(private_network, base_url=private_network.base_url.replace("127.0.0.1", host))

    result = ask(project, network, SSL_CERT_FILE=network.authority, **{variable: network.proxy_url})

    assert result["result"] == "fine"
    assert network.tunnels == ([network.base_url.split("/")[2]] if is_used else [])
