from cudaview.mock.server import Server

Server().serve()
