"""ros2 launch sim2real_ros pipeline.launch.py [name:=value ...]; sim2real_ros/pipeline.py says what starts."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from sim2real_ros.pipeline import ARGUMENTS, PACKAGE, describe


def _stop_all(event, context):
    if event.returncode == 0 and not context.is_shutdown:
        return Shutdown(reason=f"{event.process_name} has finished")
    if not context.is_shutdown:
        raise RuntimeError(f"{event.process_name} ended with status {event.returncode}; its last message says why")


def _nodes(context):
    pipeline = describe({name: text for name, text in context.launch_configurations.items() if name in ARGUMENTS})
    return [
        Node(
            package=process.package,
            executable=process.executable,
            arguments=process.arguments,
            additional_env=pipeline.environment,
            output="screen",
            on_exit=_stop_all if process.package == PACKAGE else None,
        )
        for process in pipeline.processes
    ]


def generate_launch_description():
    declared = [DeclareLaunchArgument(n, default_value=a.default, description=a.meaning) for n, a in ARGUMENTS.items()]
    # The nodes come first, while the context holds only the arguments that the user gave.
    return LaunchDescription([OpaqueFunction(function=_nodes), *declared])
