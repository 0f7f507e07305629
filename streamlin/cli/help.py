"""A command's --help: its options under headings, the common ones first, and an example."""

from collections import defaultdict
from collections.abc import Mapping

import click

COMMON = (
    *("brokers", "topic", "label", "positive", "multiclass", "time", "labels", "labels_topic"),
    *("packed_topic", "model_topic", "state", "to", "predictions", "report", "output", "events"),
    *("listing", "top", "json", "config"),
)
HEADINGS = {
    "Fields": ("EventOptions",),
    "Reading files": ("FileOptions",),
    "Pace and passes": ("PaceOptions", "ReplayOptions", "SimulateOptions"),
    "Topics": ("StreamOptions", "IntakeOptions", "AnswerOptions", "PackOptions"),
    "Misread input": ("MisreadOptions",),
    "Late labels": ("JoinOptions", "DelayOptions"),
    "Scores": ("ScoringOptions",),
    "What a prediction carries": ("AuditOptions",),
    "Features": ("FeatureOptions",),
    "Entities": ("EntityOptions",),
    "Models": ("RunOptions", "LearnerOptions"),
    "State": ("StateOptions", "RollbackOptions"),
    "Dashboard and metrics": ("HttpOptions",),
    "Connecting to Kafka": ("BrokerOptions",),
    "Schema Registry and keys": ("RegistryOptions",),
}
"""Each with its groups of settings."""
FIRST_HEADING, LAST_HEADING = "Common options", "Other options"

_OPTIONS_BY_PLACEHOLDER = {
    "FIELD": "label id weight time ignore categorical text segment entity compare",
    "FILE": "labels predictions report output labels_output config ca certificate key",
    "TOPIC": "topic",
    "URL": "url schema_registry",
    "NAME": "group username model encoding scope",
    "DIR": "state",
    "DURATION": "pending_age",
    "SECONDS": "seconds",
    "SHARE": "share max_rejected",
    "N|DURATION": "window label_delay",
    "P|RULE": "threshold",
    "ID|TIME": "to",
    "WHERE": "start",
    "LABEL": "positive void_label",
    "LABEL=WEIGHT": "class_weight",
    "KEY=VALUE": "extension",
    "FIELD:FIELD": "cross",
    "A,B,C": "columns",
    "CHARACTER": "delimiter",
    "PATH": "event_path",
    "HOST:PORT": "brokers",
    "HOST": "host",
    "PORT": "port",
    "SECRET": "token",
}
PLACEHOLDERS = {
    name: word for word, names in _OPTIONS_BY_PLACEHOLDER.items() for name in names.split()
}
"""By an option's name, or else its last word. Numbers and choices need none."""

KAFKA = "--brokers localhost:9092"
EXAMPLES = {
    "demo": ["fraud --rate 1000"],
    "replay": [
        "mail.csv --label kind --positive spam --report report.html",
        "payments.csv --labels outcomes.csv --time at --state model",
    ],
    "run": [f"{KAFKA} --topic events --state model"],
    "simulate": ["clicks --output clicks.csv", f"clicks {KAFKA} --topic events"],
    "predict": ["today.csv --state model --explain 3 --predictions out.csv"],
    "inspect": ["--state model --top 5"],
    "history": ["--state model"],
    "rollback": ["--state model --to 12"],
    "pack": [f"{KAFKA} --topic events --packed-topic packed --group packers"],
    "serve": [f"{KAFKA} --model-topic models"],
}
FOOTER = (
    "An option such as --max-rejected can also be the variable STREAMLIN_MAX_REJECTED, or the key "
    "max-rejected in the file of --config. Every switch has an opposite, such as --no-json."
)


def placeholder(name: str) -> str | None:
    return PLACEHOLDERS.get(name) or PLACEHOLDERS.get(name.rpartition("_")[2])


def page(context: click.Context, groups: Mapping[str, str]) -> str:
    """`groups` names each option's group of settings."""
    command, formatter = context.command, context.make_formatter()
    command.format_usage(context, formatter)
    command.format_help_text(context, formatter)
    if examples := EXAMPLES.get(str(context.info_name)):
        with formatter.section("Examples" if examples[1:] else "Example"):
            for example in examples:
                formatter.write(f"  streamlin {context.info_name} {example}\n")
    heading_of = dict.fromkeys(COMMON, FIRST_HEADING)
    heading_of |= {group: heading for heading, own in HEADINGS.items() for group in own}
    by_key: dict[str, list[tuple[str, str]]] = {key: [] for key in heading_of}
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden and option.name != "help":
            key = option.name if option.name in COMMON else groups.get(str(option.name))
            by_key.setdefault(str(key), []).append(_row(option, context))
    sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for key, rows in by_key.items():
        sections[heading_of.get(key, LAST_HEADING)] += rows
    for heading in filter(sections.get, sections):
        with formatter.section(heading):
            formatter.write_dl(sections[heading], col_max=26)
    formatter.write_paragraph()
    formatter.write_text(FOOTER)
    return formatter.getvalue().rstrip("\n")


def _row(option: click.Option, context: click.Context) -> tuple[str, str]:
    """A switch that is off shows only how to turn it on."""
    flags, text = option.get_help_record(context) or ("", "")
    return flags if "[default: on]" in text else flags.partition(" / ")[0], text
