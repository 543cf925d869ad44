import logging

from gazebio.config.logs import log_to_stderr


def test_records_go_to_stderr_once_within_nested_blocks_and_propagate_afterwards(capsys, caplog):
    logger = logging.getLogger("gazebio.example")
    with log_to_stderr():
        with log_to_stderr():
            logger.info("inner")
        logger.debug("hidden")
        logger.info("outer")
    assert capsys.readouterr().err == "inner\nouter\n"
    logger.warning("afterwards")
    assert caplog.messages == ["afterwards"]
