"""The former names, until every caller has moved."""

from streamlin.service.kafka.origins import WHOLE_RECORD, KafkaBatch, Origins

Part = KafkaBatch
__all__ = ["WHOLE_RECORD", "Origins", "Part"]
