from contextlib import closing

import pytest

from system.helm.apiserver import ApiServer, Namespace


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    with closing(ApiServer(tmp_path_factory.mktemp("kubernetes"))) as server:
        server.start()
        yield server


@pytest.fixture
def namespace(api_server):
    return Namespace(api_server)
