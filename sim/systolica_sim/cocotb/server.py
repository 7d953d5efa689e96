"""The cocotb test module at the far end of a `CocotbProcessLink`.

A request is a serial number, the name of an attribute of `CocotbLink`, and its arguments. The
reply is that number, and the result or an `Error`. Simulated time stands still between requests.
"""

import inspect
import os
from contextlib import suppress
from multiprocessing.connection import Connection

import cocotb
from cocotb.handle import HierarchyObject

from systolica_hw.spec.errors import Error

from .link import CocotbLink
from .process_link import SOCKET_VARIABLE

__all__ = ["serve"]


@cocotb.test()
async def serve(dut: HierarchyObject) -> None:
    """Answer requests until the other end closes. The first is `start`."""
    connection = Connection(int(os.environ[SOCKET_VARIABLE]))
    with connection, suppress(EOFError, ConnectionError):
        serial, _, arguments = connection.recv()
        link = await CocotbLink.start(dut, *arguments)
        connection.send((serial, None))
        while True:
            serial, name, arguments = connection.recv()
            connection.send((serial, await _answer(link, name, arguments)))


async def _answer(link: CocotbLink, name: str, arguments: tuple[object, ...]) -> object:
    try:
        attribute = getattr(link, name)
        result = attribute(*arguments) if callable(attribute) else attribute
        return await result if inspect.isawaitable(result) else result
    except Error as error:
        return error
